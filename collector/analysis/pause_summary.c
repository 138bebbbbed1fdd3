// Totals and percentiles of one process's pauses.
#include "collector/analysis/pause_internal.h"

#define RECENT_PAUSES 1024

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

void gc_process_count(struct gc_process *process, const struct pause *pause, bool endless)
{
	struct pause_summary *summary = &process->summary;
	if (endless && process->durations.count == RECENT_PAUSES)
		process->durations.items[summary->pauses % RECENT_PAUSES] = pause->duration_ns;
	else
		*array_add(&process->durations) = pause->duration_ns;
	summary->pauses++;
	summary->gcs += (pause->kind != PAUSE_BACKGROUND_END) + (pause->ephemeral_gc != 0);
	summary->incomplete += pause->incomplete;
	summary->total_ns += pause->duration_ns;
	summary->max_ns = max_u64(summary->max_ns, pause->duration_ns);
	process->quotas_unseen |= pause->scheduling == SCHEDULING_SWITCHES;
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		summary->causes_ns[cause] += pause->causes_ns[cause];
	array_for_each(culprit, &pause->culprits)
		if (culprit->kind != CULPRIT_PROCESS || culprit->pid != pause->process->pid)
			count_offender(process->offenders[culprit->cause], culprit);
	if (pause->causes_ns[CAUSE_THROTTLED])
		process->most_heaps_throttled =
			(uint32_t)max_u64(process->most_heaps_throttled, pause->heap_count);
}

static int compare_durations(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

// By nearest rank.
static uint64_t percentile(const struct gc_process *process, size_t percent)
{
	size_t count = process->durations.count;
	return count ? process->durations.items[(count * percent + 99) / 100 - 1] : 0;
}

void gc_process_summarize(struct gc_process *process, uint64_t end_ns)
{
	struct pause_summary *summary = &process->summary;
	array_sort(&process->durations, compare_durations);
	summary->p50_ns = percentile(process, 50);
	summary->p99_ns = percentile(process, 99);
	summary->observed_ns = max_u64(sub_or_zero(end_ns, process->from_ns), summary->total_ns);
	gc_process_advise(process);
}
