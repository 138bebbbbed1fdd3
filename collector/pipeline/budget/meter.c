#include "collector/pipeline/budget/meter.h"

#include <math.h>

// Totals come twice a second, and in bursts.
#define SMOOTHING_NS (2.0 * NS_PER_S)

void meter_deinit(struct meter *meter)
{
	map_deinit_freeing(&meter->processes);
	array_deinit(&meter->last_on_cpu);
}

// NULL for a process that the trace has yet to declare.
static struct metered *metered_of(struct meter *meter, uint32_t pid)
{
	if (likely(meter->last && meter->last->pid == pid))
		return meter->last;
	meter->last = map_get(&meter->processes, pid);
	const struct process *process = meter->last ? NULL : model_find_process(meter->model, pid);
	if (!process || !pid || process->exit_ns)
		return meter->last;
	meter->last = must_make(struct metered, .pid = pid, .serial = process->serial,
				.sample_stride = 1);
	return must_put(&meter->processes, pid, meter->last);
}

static void add(struct meter *meter, uint32_t pid, enum detail_subject subject, uint64_t count)
{
	struct metered *metered = metered_of(meter, pid);
	if (!metered)
		return;
	struct tally *tally = subject == DETAIL_SWITCHES ? &metered->switches : &metered->samples;
	tally->count += count;
	tally->recorded++;
}

static void forget(struct meter *meter, uint32_t pid)
{
	meter->last = NULL;
	free(map_remove(&meter->processes, pid));
}

void meter_write(struct meter *meter, const struct record *record)
{
	union builtin_fields fields;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH) {
		// Others' switches are recorded for the sake of a target that left or waits there.
		uint32_t *pid = array_at(&meter->last_on_cpu, record->cpu);
		*pid = kind == RECORD_TARGET_SWITCH ? record->pid : *pid;
		add(meter, *pid, DETAIL_SWITCHES, 1);
	} else if (kind == RECORD_CPU_SAMPLE) {
		add(meter, record->pid, DETAIL_SAMPLES,
		    model_stands_for(meter->model, record, DETAIL_SAMPLES));
	} else if (kind == RECORD_TOTALS && builtin_decode(record, &fields)) {
		// A thread's switch in has one out, which may be to no target.
		add(meter, record->pid, DETAIL_SWITCHES, fields.totals.switches * 3 / 2);
	} else if (kind == RECORD_PROCESS && builtin_decode(record, &fields) &&
		   fields.process.reason == PROCESS_EXECUTED) {
		forget(meter, record->pid);
	}
}

static void read_tally(struct tally *tally, struct demand *demand, enum detail_level level,
		       uint64_t length_ns)
{
	double seconds = (double)length_ns / NS_PER_S;
	double weight = level ? fmin((double)length_ns / SMOOTHING_NS, 1) : 1;
	demand->rate += ((double)tally->count / seconds - demand->rate) * weight;
	if (level == DETAIL_IN_PAUSES && tally->level == level)
		demand->paused_rate +=
			((double)tally->recorded / seconds - demand->paused_rate) * weight;
	// At the last step it cannot be seen, and falls with the rest.
	demand->paused_rate = fmin(demand->paused_rate, demand->rate);
	*tally = (struct tally){ .level = level };
}

static void read_runtime(void *context, const struct frequent_reading *reading)
{
	struct meter *meter = context;
	struct metered *metered = metered_of(meter, reading->pid);
	for (size_t i = 0; metered && i < FREQUENT_KINDS; i++) {
		const __typeof__(*reading->kinds) *now = &reading->kinds[i];
		const __typeof__(*reading->kinds) *before = &metered->reading.kinds[i];
		struct demand *demand = &metered->spender.accounts[i].demand;
		if (now->level != DETAIL_SAMPLED)
			demand->rate = (double)sub_or_zero(now->events, before->events) * NS_PER_S /
				       (double)meter->elapsed_ns;
		else if (now->sampled_rate >= 0)
			demand->rate = now->sampled_rate;
		if (now->stacks > before->stacks)
			demand->frames = (double)sub_or_zero(now->frames, before->frames) /
					 (double)(now->stacks - before->stacks);
	}
	if (metered)
		metered->reading = *reading;
}

void meter_read(struct meter *meter, struct dotnet_source *dotnet, uint64_t position_ns,
		uint64_t elapsed_ns)
{
	struct id_list gone = { 0 };
	uint64_t length_ns = sub_or_zero(position_ns, meter->position_ns);
	map_for_each_value(struct metered, metered, &meter->processes) {
		const struct process *process = model_find_process(meter->model, metered->pid);
		struct account *accounts = metered->spender.accounts;
		if (!process || process->serial != metered->serial || process->exit_ns) {
			*array_add(&gone) = metered->pid;
		} else if (length_ns) {
			read_tally(&metered->switches, &accounts[DETAIL_SWITCHES].demand,
				   process->details[DETAIL_SWITCHES].level, length_ns);
			read_tally(&metered->samples, &accounts[DETAIL_SAMPLES].demand,
				   process->details[DETAIL_SAMPLES].level, length_ns);
		}
	}
	array_for_each(pid, &gone)
		forget(meter, *pid);
	array_deinit(&gone);
	meter->position_ns += length_ns;
	meter->elapsed_ns = elapsed_ns;
	dotnet_source_read_frequent(dotnet, read_runtime, meter);
}
