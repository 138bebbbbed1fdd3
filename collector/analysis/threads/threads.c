// Findings about blocked threads: in the pool, for good, and on storage.
#include "collector/analysis/profile/draft.h"
#include "collector/clr/events.h"

#define FOR_STARVATION 6
#define FOR_COOPERATIVE_BLOCKING 8
#define LEAST_BLOCKED_IN_A_GROWING_POOL 1.5
#define LEAST_STUCK_NS NS_PER_S
#define ALWAYS_STUCK_NS (5 * NS_PER_S)
#define LEAST_ON_STORAGE 0.25
#define LISTED_THREADS 100
#define WAITS_SEEN (RECORDED_WAIT_STACKS | RECORDED_OPEN_WAITS | RECORDED_RUNTIME_SAMPLES)

enum {
	FINDING_POOL,
	FINDING_STUCK,
	FINDING_DISK,
};

static const struct finding_type findings[] = {
	[FINDING_POOL] = { "thread_pool_starved", "the thread pool", WAITS_SEEN,
			   .preset = "long-waits" },
	[FINDING_STUCK] = { "stuck_threads", "stuck threads", RECORDED_THREAD_STACKS,
			    .preset = "thread-stacks" },
	[FINDING_DISK] = { "disk_wait", "storage", RECORDED_SWITCHES | RECORDED_RUNTIME_SAMPLES,
			   .preset = "long-waits",
			   .symptoms = "thread_pool_starved lock_contention stuck_threads " },
	{ 0 },
};

struct pool {
	uint64_t injections; // Of a thread, when none was free.
	uint64_t samples; // Of its throughput, which it takes while work gets done.
	uint64_t busy_samples; // Those since whose predecessor no worker ran out of work.
	uint64_t goal; // The threads that it wants; 0 until it has said.
	uint64_t surplus; // Workers that will wait only because the goal fell.
	bool idled;
};

struct threads {
	const struct analysis_context *context;
	ARRAY(struct pool) pools; // By the process's index.
};

static void *create(const struct analysis_context *context)
{
	return must_make(struct threads, .context = context);
}

static void destroy(void *state)
{
	array_deinit(&((struct threads *)state)->pools);
	free(state);
}

static struct error *write_record(void *state, const struct record *record)
{
	struct threads *self = state;
	uint32_t id = record->schema->type.id;
	if (id != CLR_POOL_SAMPLE && id != CLR_POOL_ADJUSTMENT && id != CLR_POOL_WAIT)
		return NULL;
	uint32_t process = profile_process_of(self->context->profile, record);
	if (process == PROFILE_NONE)
		return NULL;
	struct pool *pool = array_at(&self->pools, process);
	if (id == CLR_POOL_SAMPLE) {
		pool->samples++;
		pool->busy_samples += !pool->idled;
		pool->idled = false;
		return NULL;
	}
	if (id == CLR_POOL_WAIT) {
		pool->idled |= !pool->surplus;
		pool->surplus = sub_or_zero(pool->surplus, 1);
		return NULL;
	}
	struct field_reader event = event_fields(record, self->context->trace->pointer_size);
	uint64_t goal = field_read(&event, "NewWorkerThreadCount").integer;
	uint64_t reason = field_read(&event, "Reason").integer;
	pool->surplus = sub_or_zero(pool->surplus + (pool->goal ?: goal + 1), goal);
	pool->goal = goal;
	pool->injections += reason == FOR_STARVATION || reason == FOR_COOPERATIVE_BLOCKING;
	return NULL;
}

static const char *how_not_to_block(enum activity activity)
{
	switch (activity) {
	case WAIT_FOR_TASK:
		return "Await the task instead of .Result, Wait() or GetResult(), all the way up";
	case WAIT_IN_SLEEP:
		return "Use await Task.Delay instead of Thread.Sleep";
	case WAIT_FOR_SEMAPHORE:
		return "Use await WaitAsync()";
	case WAIT_FOR_LOCK:
		return "Hold the lock for less time, or await a SemaphoreSlim in its place";
	case WAIT_FOR_NETWORK:
		return "Await the Async form of that call";
	default:
		return "Await instead of blocking, or give that work a thread of its own";
	}
}

static void judge_pool(const struct analysis_context *context, uint32_t process,
		       const struct pool *pool)
{
	const struct profile *profile = context->profile;
	struct selection blocked = selection_of_waits(profile, process, BLOCKING_WAITS);
	blocked.in_work_item = true;
	uint64_t blocked_ns = selection_total(profile, &blocked).value;
	double threads = threads_of(profile, process, blocked_ns);
	uint64_t cpus =
		profile->processes.items[process].settings.cpus ?: context->trace->cpu_count;
	uint64_t injections = pool->injections;
	// Work that does finish hides the queue from the pool, which then grows only slowly.
	bool never_idle = pool->samples >= 2 && 2 * pool->busy_samples >= pool->samples &&
			  cost_of_waiting(profile, process, blocked_ns) >= 0.5;
	// A pool soon makes up for a few threads that block for good.
	double least = never_idle	 ? (double)max_u64(cpus, 2) / 2
		       : injections >= 2 ? LEAST_BLOCKED_IN_A_GROWING_POOL
					 : (double)max_u64(2 * cpus, 4) - 0.5;
	if (threads < least)
		return;

	struct draft draft;
	draft_begin(&draft, context, &findings[FINDING_POOL], process,
		    cost_of_waiting(profile, process, blocked_ns));
	json_put_number(&draft.evidence, "blocked_ns", blocked_ns);
	json_put_number(&draft.evidence, "threads_added", injections);
	uint32_t site = draft_blame(&draft, &blocked).index;
	struct ranked kind = selection_top(profile, &blocked, BY_ACTIVITY);
	json_put_text(&draft.evidence, "waits_for", activities[kind.index].name);
	draft.finding.own_cause = kind.index != WAIT_FOR_LOCK && kind.index != WAIT_FOR_SEMAPHORE &&
				  kind.index != WAIT_FOR_DISK;
	buffer_printf(&draft.sentence,
		      "On average %.1f threads of the pool were blocked, %u%% of the time %s",
		      threads, percent_of(kind.total, blocked_ns),
		      kind.index == WAIT_FOR_TASK ? "on a task" : activities[kind.index].phrase);
	draft_say_site(&draft, " in", site);
	if (injections)
		buffer_printf(&draft.sentence, "; the pool ran out of threads %s",
			      text_counted(injections, "time").text);
	else if (never_idle)
		buffer_puts(&draft.sentence, "; the pool hardly ever had a thread to spare");
	buffer_printf(&draft.advice,
		      "%s. Until then, ThreadPool.SetMinThreads keeps other work from queueing "
		      "behind these, at the price of more threads.",
		      how_not_to_block(kind.index));
	draft_yield(&draft);
}

// A thread of the program's own may well sleep, or wait for a signal, between rare jobs.
static enum severity alarm_of(const struct profile_weight *wait)
{
	return wait->in_work_item || wait->activity == WAIT_FOR_LOCK ||
			       wait->activity == WAIT_FOR_DISK
		       ? SEVERITY_WARNING
		       : SEVERITY_INFO;
}

static bool is_stuck(const struct profile *profile, const struct profile_weight *wait)
{
	const struct profile_thread *thread = &profile->threads.items[wait->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	const struct profile_frame *site =
		&profile->frames.items[profile->stacks.items[wait->stack].site];
	bool long_enough = thread->last_wait_ns >= ALWAYS_STUCK_NS ||
			   wait->value >= max_u64(process->observed_ns / 2, LEAST_STUCK_NS);
	if (!long_enough || site->kind != FRAME_MANAGED)
		return false;
	if (site->role != ROLE_APPLICATION)
		return wait->activity == WAIT_FOR_LOCK;
	return alarm_of(wait) || (wait->activity != WAIT_IN_SLEEP && thread->tid != process->pid);
}

// The site with the most stuck threads, of those that are most alarming.
static uint32_t find_worst_site(const struct profile *profile, const struct selection *open,
				enum severity *alarm)
{
	scoped_ranking struct ranking sites = { 0 };
	scoped(map_deinit) struct map places = { 0 };
	*alarm = SEVERITY_INFO;
	for_each_selected(wait, profile, open)
		if (is_stuck(profile, wait) && alarm_of(wait) > *alarm)
			*alarm = alarm_of(wait);
	for_each_selected(wait, profile, open)
		if (is_stuck(profile, wait) && alarm_of(wait) == *alarm)
			ranking_add(&sites, &places, profile->stacks.items[wait->stack].site, wait);
	ranking_sort(&sites);
	return sites.count ? sites.items[0].index : PROFILE_NONE;
}

static void judge_stuck(const struct analysis_context *context, uint32_t process)
{
	const struct profile *profile = context->profile;
	struct selection open = selection_of_waits(profile, process, BLOCKING_WAITS);
	open.unfinished = true;
	enum severity alarm;
	uint32_t site = find_worst_site(profile, &open, &alarm);
	if (site == PROFILE_NONE)
		return;
	struct draft draft;
	draft_begin(&draft, context, &findings[FINDING_STUCK], process, 0);
	uint64_t here = 0, elsewhere = 0, longest_ns = 0, stuck_ns = 0;
	uint32_t other_site = PROFILE_NONE;
	json_open(&draft.evidence, "tids", '[');
	for_each_selected(wait, profile, &open) {
		if (!is_stuck(profile, wait) || alarm_of(wait) != alarm)
			continue;
		const struct profile_thread *thread = &profile->threads.items[wait->thread];
		stuck_ns += wait->value;
		if (here + elsewhere < LISTED_THREADS)
			json_put_number(&draft.evidence, NULL, thread->tid);
		if (profile->stacks.items[wait->stack].site != site) {
			elsewhere++;
			other_site = profile->stacks.items[wait->stack].site;
			continue;
		}
		here++;
		longest_ns = max_u64(longest_ns, thread->last_wait_ns);
	}
	json_close(&draft.evidence, "]");
	draft.finding.cost = cost_of_waiting(profile, process, stuck_ns);
	draft.finding.severity = alarm && here + elsewhere > 1 ? SEVERITY_CRITICAL : alarm;
	json_put_number(&draft.evidence, "threads", here + elsewhere);
	json_put_number(&draft.evidence, "longest_ns", longest_ns);
	open.site = site;
	draft_blame(&draft, &open);
	enum activity kind = selection_top(profile, &open, BY_ACTIVITY).index;
	json_put_text(&draft.evidence, "waits_for", activities[kind].name);
	buffer_printf(&draft.sentence, "%s %s still %s", text_counted(here, "thread").text,
		      here == 1 ? "is" : "are", activities[kind].phrase);
	draft_say_site(&draft, " in", site);
	buffer_printf(&draft.sentence, ", after %s%s", here == 1 ? "" : "up to ",
		      text_duration(longest_ns).text);
	draft_say_site(&draft,
		       text_format("; %s more elsewhere, as in", text_count(elsewhere).text).text,
		       other_site);
	buffer_puts(
		&draft.advice,
		kind == WAIT_FOR_LOCK
			? "Its holder is stuck too, or they are in a deadlock: see whether these "
			  "methods take locks in different orders."
		: alarm ? "Find what should end that wait, and give the wait a timeout."
			: "If that is how it waits for work, all is well. Else find what should "
			  "end the wait, and give it a timeout.");
	buffer_puts(&draft.advice, " `braid stacks` shows every thread.");
	draft_yield(&draft);
}

static void judge_disk(const struct analysis_context *context, uint32_t process)
{
	const struct profile *profile = context->profile;
	struct selection waits = selection_of_waits(profile, process, BIT(WAIT_FOR_DISK));
	uint64_t waited_ns = selection_total(profile, &waits).value;
	double cost = cost_of_waiting(profile, process, waited_ns);
	if (threads_of(profile, process, waited_ns) < LEAST_ON_STORAGE || cost < 0.1)
		return;
	struct draft draft;
	draft_begin(&draft, context, &findings[FINDING_DISK], process, cost);
	json_put_number(&draft.evidence, "waited_ns", waited_ns);
	buffer_printf(&draft.sentence, "On average %.1f threads waited for storage",
		      threads_of(profile, process, waited_ns));
	uint32_t site = draft_blame(&draft, &waits).index;
	draft_say_site(&draft, ", most of all in", site);
	if (site != PROFILE_NONE) {
		uint32_t call = selection_top(profile, &waits, BY_CALLEE).index;
		if (call != site && profile->frames.items[call].named)
			buffer_printf(&draft.sentence, ", by %s", frame_title(profile, call).text);
	}
	buffer_puts(&draft.advice,
		    "Write or flush in batches, keep in memory what is read again, "
		    "and do either outside requests and locks; or use faster storage.");
	if (site == PROFILE_NONE)
		buffer_puts(&draft.advice, " --profile +long-waits shows the method.");
	draft_yield(&draft);
}

static void conclude(void *state)
{
	struct threads *self = state;
	for_each_suspect(process, self->context) {
		judge_pool(self->context, process, array_at(&self->pools, process));
		judge_stuck(self->context, process);
		judge_disk(self->context, process);
	}
}

const struct analysis threads_analysis = {
	.name = "threads",
	.presets = "thread-time,thread-stacks,dotnet-common",
	.kinds = BIT(RECORD_CLR),
	.findings = findings,
	.create = create,
	.write = write_record,
	.conclude = conclude,
	.destroy = destroy,
};
