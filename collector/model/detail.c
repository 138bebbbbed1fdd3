// What a budget leaves out of each process, and what the rest then stands for.
#include "collector/model/internal.h"

#define MOST_WEIGHT (UINT64_C(1000000) * DETAIL_ONE) // So that no sum overflows.

void process_apply_detail(struct process *process, const struct detail *detail)
{
	if (detail->subject >= DETAIL_SUBJECTS || detail->level >= DETAIL_LEVELS)
		return;
	process->details[detail->subject] = (struct detail){ detail->subject, detail->level,
							     min_u64(detail->weight, MOST_WEIGHT) };
}

enum detail_level model_detail(const struct model *model, uint32_t pid, enum detail_subject subject)
{
	const struct process *process = map_get(&model->processes, pid);
	return process ? (enum detail_level)process->details[subject].level : DETAIL_FULL;
}

static uint64_t weight_of(const struct model *model, uint32_t pid, enum detail_subject subject)
{
	const struct process *process = map_get(&model->processes, pid);
	return process && process->details[subject].level == DETAIL_SAMPLED
		       ? max_u64(process->details[subject].weight, DETAIL_ONE)
		       : DETAIL_ONE;
}

uint64_t model_stands_for(const struct model *model, const struct record *record,
			  enum detail_subject subject)
{
	// Rounded by the time, whose last digits a coarse clock may leave at 0.
	uint64_t dice = (record->time_ns * UINT64_C(0x9e3779b97f4a7c15) >> 32) % DETAIL_ONE;
	return (weight_of(model, record->pid, subject) + dice) / DETAIL_ONE;
}

uint64_t model_sample_period_ns(const struct model *model, uint32_t pid)
{
	return model->config.sample_period_ns *
	       (weight_of(model, pid, DETAIL_SAMPLES) / DETAIL_ONE);
}
