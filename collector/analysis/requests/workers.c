// Turns the kernel's records into stretches of each thread's time, as they come.
#include "collector/analysis/requests/internal.h"

#define MAX_CPU_HOLDERS 1024
#define MAX_THROTTLES 16
#define LEAST_BLOCKING_NS (5 * NS_PER_MS)
// A journal's commit is waited for without the mark of I/O, but between waits that have it.
#define SAME_DISK_WORK_NS (20 * NS_PER_MS)

static void share_among_cpu_holders(struct worker *worker, struct stretch wait)
{
	struct tracker *tracker = worker->server->tracker;
	if (worker->cpu < tracker->cpus.count)
		timeline_for_each(holder, &tracker->cpus.items[worker->cpu].holders, wait.when)
			share_add(&tracker->weights,
				  (struct share){ .id = holder->pid,
						  .weight = interval_length(interval_common(
							  holder->when, wait.when)) });
	uint64_t total = 0, given = 0;
	struct interval whole = wait.when;
	array_for_each(share, &tracker->weights)
		total += share->weight;
	array_for_each(share, &tracker->weights) {
		struct stretch part = wait;
		given += share->weight;
		part.when.end_ns = whole.start_ns + scaled(interval_length(whole), given, total);
		part.other = (uint32_t)share->id;
		if (interval_length(part.when))
			history_add(worker, part);
		wait.when.start_ns = part.when.end_ns;
	}
	tracker->weights.count = 0;
	if (interval_length(wait.when))
		history_add(worker, wait);
}

static void add(struct worker *worker, uint64_t until_ns, struct stretch stretch)
{
	stretch.when = (struct interval){ worker->known_ns ?: until_ns, until_ns };
	worker->known_ns = stretch.when.start_ns;
	if (!interval_length(stretch.when))
		return;
	bool shared = stretch.cause == CAUSE_RUN_QUEUE &&
		      interval_length(stretch.when) >= LEAST_BLAMED_NS;
	if (shared)
		share_among_cpu_holders(worker, stretch);
	else
		history_add(worker, stretch);
	if (!worker->request || worker->lock)
		return;
	if (stretch.cause == CAUSE_LOCK)
		lock_charge_sleep(worker, &stretch);
	else if (shared)
		run_add_history(worker, stretch.when);
	else
		run_add_piece(worker->request, worker->run, stretch);
}

// Then a thread that is not known to wait may be waiting all the same.
static bool is_thinned(const struct worker *worker)
{
	return model_detail(worker->server->tracker->model, worker->server->process.pid,
			    DETAIL_SWITCHES);
}

static void add_plain(struct worker *worker, uint64_t until_ns, enum cause cause)
{
	cause = cause == CAUSE_CPU && is_thinned(worker) ? CAUSE_UNKNOWN : cause;
	add(worker, until_ns, (struct stretch){ .cause = cause });
}

// The switch back to it is missing.
static void end_absence(struct worker *worker, uint64_t now_ns)
{
	add_plain(worker, worker->left_ns, CAUSE_CPU);
	add_plain(worker, now_ns, CAUSE_UNKNOWN);
	worker->off_cpu = false;
	worker->seen_site = NULL;
}

void worker_catch_up(struct worker *worker, uint64_t now_ns)
{
	if (unlikely(worker->off_cpu))
		end_absence(worker, now_ns);
	add_plain(worker, now_ns,
		  tracker_sees_switches(worker->server->tracker) ? CAUSE_CPU : CAUSE_UNKNOWN);
}

void worker_charge_open(struct worker *worker, uint64_t now_ns)
{
	struct stretch open;
	if (!worker->off_cpu)
		worker_catch_up(worker, now_ns);
	add_plain(worker, worker->left_ns, CAUSE_CPU);
	if (history_open_stretch(worker, now_ns, &open))
		add(worker, now_ns, open);
	if (worker->lock)
		lock_charge_wait(worker, now_ns);
}

static void add_sleep(struct worker *worker, const struct record *record,
		      const struct context_switch *change, uint64_t woken_ns)
{
	struct stretch sleep;
	if (record->frame_count)
		worker->seen_site = site_of_stack(worker->server, record, change->off_ns ?: 1);
	if (worker->left_as == THREAD_RUNNABLE)
		worker->left_as = THREAD_SLEEPING;
	worker->off_cpu = true;
	if (!history_open_stretch(worker, woken_ns, &sleep))
		return;
	if (worker->left_as == THREAD_UNINTERRUPTIBLE && !sleep.site && !worker->lock &&
	    sleep.when.start_ns < worker->disk_ns + SAME_DISK_WORK_NS)
		sleep.cause = CAUSE_DISK;
	worker->disk_ns = sleep.cause == CAUSE_DISK ? woken_ns : worker->disk_ns;
	sleep.other = (uint32_t)change->waker_tid;
	if (worker->lock)
		lock_note_waking(worker, &sleep);
	if (worker->request && sleep.site && sleep.site->in_work_item &&
	    interval_length(sleep.when) >= LEAST_BLOCKING_NS)
		worker->request->route->blocker = sleep.site;
	add(worker, woken_ns, sleep);
}

static void switch_in(struct worker *worker, const struct record *record,
		      const struct context_switch *change)
{
	uint64_t now_ns = record->time_ns, woken_ns = sub_or_zero(now_ns, change->ready_ns);
	bool preempted = change->off_ns && change->off_ns <= change->ready_ns;
	if (change->off_ns)
		worker->left_ns = sub_or_zero(now_ns, change->off_ns);
	else if (!worker->off_cpu)
		worker->left_ns = worker->known_ns ?: woken_ns;
	add_plain(worker, worker->left_ns, CAUSE_CPU);
	// A preempted thread waits where it ran, and a woken one where it is placed.
	if (!preempted || worker->cpu == CPU_UNKNOWN)
		worker->cpu = record->cpu;
	if (!preempted)
		add_sleep(worker, record, change, woken_ns);
	if (!preempted && worker->is_source && !worker->in_pool)
		dispatch_note_waking(worker, woken_ns);
	worker->seen_site = NULL;
	worker->off_cpu = false;
	worker->left_as = THREAD_SLEEPING;
	worker->ready_ns = woken_ns;
	worker->resumed_ns = now_ns;
	worker->server->tracker->resuming = worker;
	worker->server->tracker->resuming_cpu = record->cpu;
}

// A throttle has the time of the switch that ends its wait, and may come after that.
void workers_settle(struct tracker *tracker, const struct record *next)
{
	struct worker *worker = tracker->resuming;
	if (!worker || (next && next->time_ns == worker->resumed_ns &&
			(record_kind(next) == RECORD_THROTTLE ||
			 (record_kind(next) == RECORD_STALL && next->tid != worker->tid))))
		return;
	uint64_t now_ns = worker->resumed_ns;
	array_for_each(throttle, &worker->throttles) {
		add_plain(worker, min_u64(throttle->when.start_ns, now_ns), CAUSE_RUN_QUEUE);
		add(worker, min_u64(throttle->when.end_ns, now_ns), *throttle);
	}
	add_plain(worker, now_ns, CAUSE_RUN_QUEUE);
	worker->throttles.count = 0;
	worker->cpu = tracker->resuming_cpu;
	tracker->resuming = NULL;
}

// Switches are recorded while a target waits for a CPU, so whoever leaves it then has held it.
static void hand_over_cpu(struct tracker *tracker, const struct record *record, uint32_t tid)
{
	if (record->cpu >= MAX_CPU_COUNT)
		return;
	struct cpu_history *cpu = array_at(&tracker->cpus, record->cpu);
	const struct thread *thread =
		tid == cpu->tid ? NULL : model_find_thread(tracker->model, tid);
	uint32_t pid = tid == cpu->tid ? cpu->pid : thread ? thread->process->pid : tid;
	struct cpu_holder *last =
		cpu->holders.count ? &cpu->holders.items[cpu->holders.count - 1] : NULL;
	if (cpu->holders.count && last->pid == pid) {
		last->when.end_ns = record->time_ns;
	} else {
		if (cpu->holders.count == MAX_CPU_HOLDERS)
			array_remove(&cpu->holders, 0, MAX_CPU_HOLDERS / 2);
		*array_add(&cpu->holders) =
			(struct cpu_holder){ { cpu->since_ns, record->time_ns }, tid ? pid : 0 };
	}
	cpu->since_ns = record->time_ns;
	cpu->pid = record->pid;
	cpu->tid = record->tid;
}

static void add_switch(struct tracker *tracker, struct worker *entering,
		       const struct record *record)
{
	struct context_switch change;
	if (!builtin_decode(record, &change))
		return;
	hand_over_cpu(tracker, record, (uint32_t)change.previous_tid);
	struct worker *leaving = map_get(&tracker->workers, change.previous_tid);
	if (leaving) {
		if (leaving->off_cpu)
			end_absence(leaving, record->time_ns);
		leaving->off_cpu = true;
		leaving->left_ns = record->time_ns;
		leaving->left_as = (enum thread_state)change.previous_state;
		leaving->cpu = record->cpu;
	}
	if (entering && record_kind(record) == RECORD_TARGET_SWITCH)
		switch_in(entering, record, &change);
}

static void add_throttle(struct worker *worker, const struct record *record)
{
	struct throttle throttle;
	if (!builtin_decode(record, &throttle) || worker->throttles.count == MAX_THROTTLES)
		return;
	uint64_t end_ns = sub_or_zero(record->time_ns, throttle.ended_ago_ns);
	*array_add(&worker->throttles) =
		(struct stretch){ { sub_or_zero(end_ns, throttle.duration_ns), end_ns },
				  .cgroup_id = throttle.cgroup_id,
				  .cause = CAUSE_THROTTLED };
}

// A stall includes the sleeps within it.
static void add_stall(struct worker *worker, const struct record *record)
{
	struct stall stall;
	struct request *request = worker->request;
	if (!request || !builtin_decode(record, &stall))
		return;
	add_plain(worker, worker->off_cpu ? worker->left_ns : record->time_ns, CAUSE_CPU);
	uint64_t span_ns = max_u64(stall.span_ns, stall.duration_ns);
	struct interval span = { sub_or_zero(record->time_ns, span_ns), record->time_ns };
	for (uint32_t at = request->runs.items[worker->run].last_piece; at;) {
		struct piece *piece = &request->pieces.items[at - 1];
		if (piece->stretch.when.end_ns <= span.start_ns)
			break;
		if (BIT(piece->stretch.cause) &
		    (BIT(CAUSE_CPU) | BIT(CAUSE_BLOCKED) | BIT(CAUSE_DISK)))
			piece->fault_ns +=
				scaled(interval_length(interval_common(piece->stretch.when, span)),
				       stall.duration_ns, span_ns);
		at = piece->previous;
	}
}

static void add_sample(struct worker *worker, const struct record *record)
{
	if (worker->off_cpu)
		end_absence(worker, record->time_ns);
	if (!tracker_sees_switches(worker->server->tracker))
		return;
	// Only as much is known to be CPU time as the sample stands for.
	if (is_thinned(worker))
		add_plain(worker,
			  sub_or_zero(record->time_ns,
				      model_sample_period_ns(worker->server->tracker->model,
							     record->pid)),
			  CAUSE_UNKNOWN);
	const struct site *site = site_of_stack(worker->server, record, 0);
	add(worker, record->time_ns, (struct stretch){ .site = site, .samples = 1, CAUSE_CPU });
}

static void add_look(struct worker *worker, const struct record *record)
{
	struct thread_stack look;
	if (!builtin_decode(record, &look) || look.state == THREAD_RUNNABLE)
		return;
	// Without a switch since, it has slept from before the trace.
	if (!worker->known_ns && !worker->off_cpu) {
		worker->off_cpu = true;
		worker->left_ns = worker->known_ns = record->time_ns;
		worker->left_as = (enum thread_state)look.state;
	}
	if (worker->off_cpu)
		worker->seen_site = site_of_stack(worker->server, record, look.waited_ns ?: 1);
	worker->in_pool |= worker->seen_site && worker->seen_site->in_work_item;
}

struct worker *workers_write(struct tracker *tracker, struct server *server,
			     const struct record *record)
{
	struct worker *worker = server ? worker_of(server, record->tid) : NULL;
	enum record_kind kind = record_kind(record);
	if (kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH)
		add_switch(tracker, worker, record);
	else if (worker && kind == RECORD_THROTTLE)
		add_throttle(worker, record);
	else if (worker && kind == RECORD_STALL)
		add_stall(worker, record);
	else if (worker && kind == RECORD_CPU_SAMPLE)
		add_sample(worker, record);
	else if (worker && kind == RECORD_THREAD_STACK)
		add_look(worker, record);
	return worker;
}
