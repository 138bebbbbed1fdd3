// Totals and percentiles of one process's pauses.
#include "collector/analysis/gc/internal.h"

#define RECENT_PAUSES 1024
#define MAX_DURATION_BYTES (4 * MIB) // Of all processes.

// Finds the largest in constant memory: a new name takes over the smallest entry, time and all.
static void count_offender(struct offender *offenders, const struct culprit *culprit)
{
	const char *name =
		culprit->kind == CULPRIT_THREAD ? culprit_method(culprit) : culprit->name;
	if (!name || !*name)
		return;
	struct offender *found = NULL, *smallest = offenders;
	for (struct offender *entry = offenders; entry < offenders + OFFENDER_COUNT; entry++) {
		if (entry->name && strcmp(entry->name, name) == 0)
			found = entry;
		if (entry->ns < smallest->ns)
			smallest = entry;
	}
	if (!found) {
		found = smallest;
		free(found->name);
		found->name = must_strdup(name);
	}
	found->ns += culprit->ns;
	found->quota_us = culprit->quota_us;
	found->period_us = culprit->period_us;
	if (found->ns > offenders->ns) {
		struct offender former = *offenders;
		*offenders = *found;
		*found = former;
	}
}

static void keep_duration(struct pauses *pauses, struct durations *durations, uint64_t ns)
{
	if (pauses->context->endless) {
		durations_add_recent(durations, ns, RECENT_PAUSES);
		return;
	}
	if (pauses->duration_bytes >= MAX_DURATION_BYTES)
		durations_round(durations);
	else
		pauses->duration_bytes += sizeof(ns);
	durations_add(durations, ns);
}

void gc_process_count(struct pauses *pauses, struct gc_process *process, const struct pause *pause)
{
	struct pause_summary *summary = &process->summary;
	keep_duration(pauses, &process->durations, pause->episode.duration_ns);
	summary->pauses++;
	summary->gcs += pause_count_gcs(&pause->episode);
	summary->incomplete += pause->episode.incomplete;
	summary->total_ns += pause->episode.duration_ns;
	summary->max_ns = max_u64(summary->max_ns, pause->episode.duration_ns);
	process->quotas_unseen |= pause->episode.scheduling == SCHEDULING_SWITCHES;
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		summary->causes_ns[cause] += pause->episode.causes_ns[cause];
	array_for_each(culprit, &pause->episode.culprits)
		if (culprit->kind != CULPRIT_PROCESS || culprit->pid != pause->episode.process->pid)
			count_offender(process->offenders[culprit->cause], culprit);
	if (pause->episode.causes_ns[CAUSE_THROTTLED])
		process->most_heaps_throttled =
			(uint32_t)max_u64(process->most_heaps_throttled, pause->heap_count);
}

void gc_process_summarize(struct gc_process *process, uint64_t end_ns)
{
	struct pause_summary *summary = &process->summary;
	summary->p50_ns = min_u64(durations_percentile(&process->durations, 50), summary->max_ns);
	summary->p99_ns = min_u64(durations_percentile(&process->durations, 99), summary->max_ns);
	summary->percentiles_rounded = process->durations.buckets;
	summary->observed_ns = max_u64(sub_or_zero(end_ns, process->from_ns), summary->total_ns);
	gc_process_advise(process);
}
