// The sentence of a pause, and the advice for a process.
#include "collector/analysis/gc/internal.h"
#include "collector/base/text.h"

#define NAMED_HOLDERS 3
#define SECOND_CAUSE_PERCENT 20
#define ADVICE_PERCENT 20
// Below this no cause is worth a user's effort.
#define ADVICE_MIN_NS (10 * NS_PER_MS)

static unsigned percent_of(uint64_t part, uint64_t whole)
{
	return whole ? (unsigned)(100.0 * (double)part / (double)whole + 0.5) : 0;
}

static double cpu_limit(uint64_t quota_us, uint64_t period_us)
{
	return period_us ? (double)quota_us / (double)period_us : 0;
}

// The user's own code is where a user can do something.
static int interest_of(const struct pause_frame *frame)
{
	if (!frame->name || frame->address >= KERNEL_START || strstr(frame->name, "IL_STUB_"))
		return 0;
	if (!frame->managed)
		return 1;
	return strcmp(frame->module, "System.Private.CoreLib") == 0 ? 2 : 3;
}

const char *culprit_method(const struct culprit *culprit)
{
	const struct pause_frame *best = NULL;
	array_for_each(frame, &culprit->stack)
		if (interest_of(frame) > (best ? interest_of(best) : 0))
			best = frame;
	return best ? best->name : NULL;
}

static const struct culprit *first_culprit(const struct pause *pause, enum pause_cause cause)
{
	array_for_each(culprit, &pause->culprits)
		if (culprit->cause == cause)
			return culprit;
	return NULL;
}

static void say_limit(struct buffer *out, const char *cgroup, uint64_t quota_us, uint64_t period_us)
{
	if (quota_us && period_us)
		buffer_printf(out, "the %.4g-CPU limit", cpu_limit(quota_us, period_us));
	else
		buffer_puts(out, "the CPU limit");
	buffer_printf(out, " of %s", cgroup && *cgroup ? cgroup : "its cgroup");
}

static void say_thread(struct buffer *out, const struct culprit *culprit)
{
	const char *method = culprit_method(culprit);
	buffer_printf(out, "thread %u", culprit->tid);
	if (*culprit->name)
		buffer_printf(out, " (%s)", culprit->name);
	if (method)
		buffer_printf(out, " in %s", method);
}

static void say_holder(struct buffer *out, const struct pause *pause, const struct culprit *culprit)
{
	if (culprit->pid == pause->process->pid)
		buffer_puts(out, "its own threads");
	else if (culprit->pid == MAX_REAL_PID) // Stands for all outside our PID namespace.
		buffer_puts(out, "processes outside this PID namespace");
	else if (culprit->pod)
		buffer_printf(out, "%s (%u) of pod %s/%s", culprit->name, culprit->pid,
			      culprit->pod->namespace_name, culprit->pod->name);
	else
		buffer_printf(out, "%s (%u)", *culprit->name ? culprit->name : "a process",
			      culprit->pid);
}

static void say_run_queue(struct buffer *out, const struct pause *pause)
{
	const struct culprit *holders[NAMED_HOLDERS];
	size_t count = 0;
	array_for_each(culprit, &pause->culprits) {
		if (culprit->cause != CAUSE_RUN_QUEUE ||
		    culprit->ns < pause->causes_ns[CAUSE_RUN_QUEUE] / 20)
			continue;
		if (count < NAMED_HOLDERS)
			holders[count] = culprit;
		count++;
	}
	buffer_puts(out, pause->scheduling == SCHEDULING_FULL ? "waiting for a CPU"
							      : "throttled or waiting for a CPU");
	for (size_t i = 0; i < count && i < NAMED_HOLDERS; i++) {
		buffer_puts(out, !i ? " held by " : i + 1 == count ? " and " : ", ");
		say_holder(out, pause, holders[i]);
	}
	if (count > NAMED_HOLDERS)
		buffer_printf(out, " and %zu more", count - NAMED_HOLDERS);
}

static void say_cause(struct buffer *out, const struct pause *pause, enum pause_cause cause)
{
	static const char *const phrases[CAUSE_COUNT] = {
		[CAUSE_GC_WORK] = "GC work",
		[CAUSE_THROTTLED] = "throttled",
		[CAUSE_STRAGGLER] = "waiting for a safe point",
		[CAUSE_PAGE_FAULTS] = "page faults",
		[CAUSE_BLOCKED] = "blocked",
		[CAUSE_UNKNOWN] = "unexplained",
	};
	const struct culprit *culprit = first_culprit(pause, cause);
	buffer_printf(out, "%u%% ", percent_of(pause->causes_ns[cause], pause->duration_ns));
	if (cause == CAUSE_RUN_QUEUE) {
		say_run_queue(out, pause);
		return;
	}
	if (cause == CAUSE_STRAGGLER && culprit) {
		buffer_puts(out, "waiting for ");
		say_thread(out, culprit);
		buffer_puts(out, " to reach a safe point");
		return;
	}
	bool suspending_only = cause == CAUSE_GC_WORK && pause->kind == PAUSE_NOT_GC;
	buffer_puts(out, suspending_only ? "the runtime's work" : phrases[cause]);
	if (!culprit || culprit->ns < pause->causes_ns[cause] / 4)
		return;
	buffer_puts(out, cause == CAUSE_PAGE_FAULTS ? " of " : " by ");
	if (culprit->kind == CULPRIT_CGROUP)
		say_limit(out, culprit->name, culprit->quota_us, culprit->period_us);
	else
		say_thread(out, culprit);
}

static void say_causes(struct buffer *out, const struct pause *pause)
{
	enum pause_cause second = CAUSE_GC_WORK;
	uint64_t second_ns = 0;
	for (int cause = 0; cause < CAUSE_COUNT; cause++) {
		if (cause != CAUSE_GC_WORK && cause != (int)pause->verdict &&
		    pause->causes_ns[cause] > second_ns) {
			second = cause;
			second_ns = pause->causes_ns[cause];
		}
	}
	say_cause(out, pause, pause->verdict);
	if (percent_of(second_ns, pause->duration_ns) >= SECOND_CAUSE_PERCENT) {
		buffer_puts(out, "; ");
		say_cause(out, pause, second);
	}
}

char *pause_sentence(const struct pause *pause)
{
	scoped_buffer struct buffer out = { 0 };
	buffer_puts(&out, text_duration(pause->duration_ns).text);
	buffer_puts(&out, ": ");
	if (pause->path == PATH_NONE)
		buffer_puts(&out, "cause unknown without scheduler data");
	else
		say_causes(&out, pause);
	if (pause->path == PATH_INFERRED)
		buffer_puts(&out, " (path inferred from scheduling)");
	if (pause->incomplete)
		buffer_puts(&out, " (events were lost)");
	return must_strdup(buffer_text(&out));
}

static void advise_on_throttling(struct buffer *out, const struct gc_process *process)
{
	const struct offender *cgroup = process->offenders[CAUSE_THROTTLED];
	double cpus = cpu_limit(cgroup->quota_us, cgroup->period_us);
	uint64_t whole_cpus = cpus > 0 ? (cgroup->quota_us - 1) / cgroup->period_us + 1 : 0;
	buffer_puts(out, "throttling by ");
	say_limit(out, cgroup->name, cgroup->quota_us, cgroup->period_us);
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

static void advise_on(struct buffer *out, const struct gc_process *process, enum pause_cause cause)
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
	static const enum pause_cause avoidable[] = { CAUSE_THROTTLED, CAUSE_RUN_QUEUE,
						      CAUSE_STRAGGLER, CAUSE_PAGE_FAULTS };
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
