// The sentence of a pause, and the advice for a process.
#include "collector/analysis/gc/internal.h"
#include "collector/base/text.h"

#define ADVICE_PERCENT 20
// Below this no cause is worth a user's effort.
#define ADVICE_MIN_NS (10 * NS_PER_MS)

char *pause_sentence(const struct pause *pause)
{
	scoped_buffer struct buffer out = { 0 };
	buffer_puts(&out, text_duration(pause->episode.duration_ns).text);
	buffer_puts(&out, ": ");
	if (pause->path == PATH_NONE)
		buffer_puts(&out, "cause unknown without scheduler data");
	else
		episode_say_causes(&out, &pause->episode,
				   pause->kind == PAUSE_NOT_GC ? "the runtime's work" : NULL);
	if (pause->path == PATH_INFERRED)
		buffer_puts(&out, " (path inferred from scheduling)");
	if (pause->episode.incomplete)
		buffer_puts(&out, " (events were lost)");
	return must_strdup(buffer_text(&out));
}

static void advise_on_throttling(struct buffer *out, const struct gc_process *process)
{
	const struct offender *cgroup = process->offenders[CAUSE_THROTTLED];
	uint64_t whole_cpus = cgroup->quota_us && cgroup->period_us
				      ? (cgroup->quota_us - 1) / cgroup->period_us + 1
				      : 0;
	buffer_puts(out, "throttling by ");
	say_cpu_limit(out, cgroup->name, cgroup->quota_us, cgroup->period_us);
	if (whole_cpus && process->most_heaps_throttled > whole_cpus)
		buffer_printf(
			out,
			". %u GC heaps are more than that limit allows, and spend each period's "
			"quota early: set DOTNET_GCHeapCount=0x%llx, or raise the limit.",
			process->most_heaps_throttled, (unsigned long long)whole_cpus);
	else
		buffer_puts(out, ". Raise the limit, or allow bursts with cpu.max.burst.");
}

static void advise_on_run_queue(struct buffer *out, const struct gc_process *process)
{
	const char *rival = process->offenders[CAUSE_RUN_QUEUE]->name;
	if (process->quotas_unseen) {
		buffer_puts(out, "throttling or waiting for a CPU. Record with BPF to tell which.");
		return;
	}
	buffer_puts(out, "waiting for a CPU");
	if (rival)
		buffer_printf(out, ", held most by %s", rival);
	buffer_puts(out, ". Give the process CPUs of its own or a higher CPU weight");
	buffer_puts(out, process->summary.heap_count > 1
				 ? ", or let GC threads move with DOTNET_GCNoAffinitize=1."
				 : ".");
}

static void advise_on(struct buffer *out, const struct gc_process *process, enum cause cause)
{
	const char *method = process->offenders[CAUSE_STRAGGLER]->name;
	if (cause == CAUSE_THROTTLED)
		advise_on_throttling(out, process);
	else if (cause == CAUSE_RUN_QUEUE)
		advise_on_run_queue(out, process);
	else if (cause == CAUSE_STRAGGLER)
		buffer_printf(
			out,
			"waiting for a safe point%s%s. Look for a long [SuppressGCTransition] "
			"call or bulk copy, and split it up.",
			method ? " in " : "", method ?: "");
	else
		buffer_puts(out, "page faults. Check the memory limit, and that the heap is not "
				 "being swapped out.");
}

void gc_process_advise(struct gc_process *process)
{
	static const enum cause avoidable[] = { CAUSE_THROTTLED, CAUSE_RUN_QUEUE, CAUSE_STRAGGLER,
						CAUSE_PAGE_FAULTS };
	struct pause_summary *summary = &process->summary;
	for (size_t i = 0; i < ARRAY_SIZE(avoidable); i++) {
		uint64_t ns = summary->causes_ns[avoidable[i]];
		unsigned percent = percent_of(ns, summary->total_ns);
		if (percent < ADVICE_PERCENT || ns < ADVICE_MIN_NS)
			continue;
		scoped_buffer struct buffer out = { 0 };
		buffer_printf(&out, "%u%% of pause time is ", percent);
		advise_on(&out, process, avoidable[i]);
		*array_add(&summary->advice) = must_strdup(buffer_text(&out));
	}
}
