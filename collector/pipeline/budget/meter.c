#include "collector/pipeline/budget/meter.h"

#include <math.h>

#include "collector/clr/frequent_events.h"

// Totals come once a second, and in bursts.
#define SMOOTHING_NS (2.0 * NS_PER_S)
#define LEAST_OPEN_NS NS_PER_MS

void meter_deinit(struct meter *meter)
{
	map_deinit_freeing(&meter->processes);
	array_deinit(&meter->last_on_cpu);
}

static struct metered *metered_of(struct meter *meter, uint32_t pid)
{
	if (likely(meter->last && meter->last->pid == pid))
		return meter->last;
	meter->last = map_get(&meter->processes, pid);
	const struct process *process = meter->last ? NULL : model_find_process(meter->model, pid);
	if (!process)
		return meter->last;
	meter->last = must_make(struct metered, .pid = pid, .serial = process->serial,
				.sample_stride = 1);
	for (size_t i = 0; i < DETAIL_SUBJECTS; i++)
		meter->last->tallies[i] =
			(struct tally){ .since_ns = meter->read_ns, .detail = process->details[i] };
	return must_put(&meter->processes, pid, meter->last);
}

static void add(struct meter *meter, uint32_t pid, enum detail_subject subject, uint64_t count,
		const struct record *record)
{
	struct metered *metered = pid ? metered_of(meter, pid) : NULL;
	if (!metered)
		return;
	struct tally *tally = &metered->tallies[subject];
	tally->count += count;
	tally->recorded++;
	tally->stacks += record->frame_count > 0;
	tally->frames += record->frame_count;
}

static void pass_time(struct tally *tally, uint64_t time_ns)
{
	if (tally->detail.level != DETAIL_SAMPLED || tally->detail.weight)
		tally->open_ns += sub_or_zero(time_ns, tally->since_ns);
	tally->since_ns = max_u64(time_ns, tally->since_ns);
}

static void change_detail(struct meter *meter, const struct record *record)
{
	struct metered *metered = metered_of(meter, record->pid);
	struct detail detail;
	if (!metered || !builtin_decode(record, &detail))
		return;
	pass_time(&metered->tallies[detail.subject], record->time_ns);
	metered->tallies[detail.subject].detail = detail;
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
		add(meter, *pid, DETAIL_SWITCHES, 1, record);
	} else if (kind == RECORD_CLR && frequent_kind_of(record) < FREQUENT_KINDS) {
		add(meter, record->pid, frequent_kind_of(record), 1, record);
	} else if (kind == RECORD_CPU_SAMPLE) {
		add(meter, record->pid, DETAIL_SAMPLES,
		    model_stands_for(meter->model, record, DETAIL_SAMPLES), record);
	} else if (kind == RECORD_TOTALS && builtin_decode(record, &fields)) {
		// A thread's switch in has one out, which may be to no target.
		add(meter, record->pid, DETAIL_SWITCHES, fields.totals.switches * 3 / 2, record);
	} else if (kind == RECORD_DETAIL) {
		change_detail(meter, record);
	} else if (kind == RECORD_PROCESS && builtin_decode(record, &fields) &&
		   fields.process.reason == PROCESS_EXECUTED) {
		forget(meter, record->pid);
	}
}

static void read_tally(struct tally *tally, enum detail_subject subject, struct demand *demand,
		       uint64_t time_ns)
{
	pass_time(tally, time_ns);
	if (tally->open_ns < LEAST_OPEN_NS)
		return;
	double seconds = (double)tally->open_ns / NS_PER_S;
	bool bursty = subject >= FREQUENT_KINDS && tally->detail.level;
	double weight = bursty ? fmin((double)tally->open_ns / SMOOTHING_NS, 1) : 1;
	demand->rate += ((double)tally->count / seconds - demand->rate) * weight;
	if (tally->stacks && subject < FREQUENT_KINDS)
		demand->frames = (double)tally->frames / (double)tally->stacks;
	if (tally->detail.level == DETAIL_IN_PAUSES)
		demand->paused_rate +=
			((double)tally->recorded / seconds - demand->paused_rate) * weight;
	// It cannot be seen now, and falls with the rest.
	demand->paused_rate = fmin(demand->paused_rate, demand->rate);
	*tally = (struct tally){ .since_ns = tally->since_ns, .detail = tally->detail };
}

void meter_read(struct meter *meter, uint64_t time_ns)
{
	struct id_list gone = { 0 };
	map_for_each_value(struct metered, metered, &meter->processes) {
		const struct process *process = model_find_process(meter->model, metered->pid);
		if (!process || process->serial != metered->serial || process->exit_ns)
			*array_add(&gone) = metered->pid;
		for (enum detail_subject subject = 0; subject < DETAIL_SUBJECTS; subject++)
			read_tally(&metered->tallies[subject], subject,
				   &metered->spender.accounts[subject].demand, time_ns);
	}
	array_for_each(pid, &gone)
		forget(meter, *pid);
	array_deinit(&gone);
	meter->read_ns = time_ns;
}
