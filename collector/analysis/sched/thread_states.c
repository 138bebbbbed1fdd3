#include "collector/analysis/sched/thread_states.h"

// Of the log past the pause's end, so that frequent pauses do not each read all of it.
#define MAX_LOOK_AHEAD 4096
// Threads that the restart wakes hand a mutex to each other, which takes a while.
#define RESTART_WAKE_SLACK_NS (10 * NS_PER_MS)

size_t intervals_find(const void *items, size_t count, size_t item_size, uint64_t time_ns)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct interval *when =
			(const void *)((const char *)items + middle * item_size);
		if (when->end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t timeline_fault_ns(const struct timeline *thread, const struct segment *segment,
			   struct interval interval)
{
	// Neither the GC nor code that holds it up does I/O of its own.
	if (segment->state == STATE_BLOCKED && segment->asleep_as == THREAD_IO_WAIT)
		return interval_length(interval);
	double sum = 0;
	timeline_for_each(stall, &thread->stalls, interval)
		sum += (double)interval_length(interval_common(stall->when, interval)) *
		       ((double)stall->amount / (double)interval_length(stall->when));
	return sum < (double)interval_length(interval) ? (uint64_t)sum : interval_length(interval);
}

struct timeline *scene_thread(const struct scene *scene, uint32_t tid)
{
	uint64_t number = MAP_NUMBER(map_get(&scene->by_tid, tid));
	return number ? &scene->threads.items[number - 1] : NULL;
}

// Earlier timelines may move.
static struct timeline *add_thread(struct scene *scene, uint32_t tid)
{
	struct timeline *thread = scene_thread(scene, tid);
	if (thread)
		return thread;
	if (scene->thread_count == scene->threads.count)
		array_add(&scene->threads);
	thread = &scene->threads.items[scene->thread_count++];
	must_put(&scene->by_tid, tid, MAP_VALUE(scene->thread_count));
	thread->tid = tid;
	thread->gc_thread = thread->woken_by_restart = false;
	thread->first_signal_ns = thread->last_signal_ns = 0;
	thread->segments.count = thread->throttles.count = 0;
	thread->stalls.count = thread->waits.count = 0;
	thread->place = PLACE_UNSEEN;
	thread->left_as = THREAD_SLEEPING;
	thread->cpu = CPU_UNKNOWN;
	thread->led_join_id = UINT32_MAX;
	return thread;
}

static uint64_t covered_until(const struct scene *scene, const struct timeline *thread)
{
	size_t count = thread->segments.count;
	return count ? thread->segments.items[count - 1].when.end_ns : scene->phases.start_ns;
}

// Covers the timeline up to a time. NULL if it reaches that far already.
static struct segment *extend(const struct scene *scene, struct timeline *thread,
			      enum lane_state state, uint64_t until_ns)
{
	struct interval when = { covered_until(scene, thread),
				 min_u64(until_ns, scene->phases.end_ns) };
	if (!interval_length(when))
		return NULL;
	struct segment *segment = array_add(&thread->segments);
	*segment = (struct segment){
		.when = when,
		.state = state,
		.asleep_as = thread->left_as,
		.cpu = state == STATE_BLOCKED ? CPU_UNKNOWN : thread->cpu,
	};
	return segment;
}

static void extend_ready(const struct scene *scene, struct timeline *thread, uint64_t until_ns)
{
	struct interval wait = { covered_until(scene, thread), until_ns };
	timeline_for_each(throttle, &thread->throttles, wait) {
		extend(scene, thread, STATE_READY, throttle->when.start_ns);
		struct segment *segment = extend(scene, thread, STATE_THROTTLED,
						 min_u64(throttle->when.end_ns, until_ns));
		if (segment)
			segment->throttle = throttle->note;
	}
	extend(scene, thread, STATE_READY, until_ns);
}

static void extend_running(const struct scene *scene, struct timeline *thread, uint64_t until_ns)
{
	size_t count = thread->segments.count;
	struct segment *last = count ? &thread->segments.items[count - 1] : NULL;
	if (!count || last->state != STATE_RUNNING) {
		extend(scene, thread, STATE_RUNNING, until_ns);
		return;
	}
	last->when.end_ns = max_u64(last->when.end_ns, min_u64(until_ns, scene->phases.end_ns));
	last->cpu = thread->cpu;
}

// The switch to a thread is missing. If it was preempted on the CPU that it now leaves, it waited
// at least until that CPU last changed hands.
static void extend_unseen_run(const struct scene *scene, struct timeline *thread,
			      const struct moment *leaving)
{
	uint16_t cpu = leaving->cpu;
	if (thread->left_as == THREAD_RUNNABLE && thread->cpu == cpu && cpu < scene->cpus.count) {
		const struct cpu_timeline *shared = &scene->cpus.items[cpu];
		extend_ready(scene, thread,
			     shared->tenures.items[shared->tenures.count - 1].when.start_ns);
	}
	thread->cpu = cpu;
	extend(scene, thread, STATE_UNKNOWN, leaving->time_ns);
}

static void switch_out(const struct scene *scene, struct timeline *thread,
		       const struct moment *moment)
{
	if (thread->place == PLACE_OFF_CPU) {
		extend_unseen_run(scene, thread, moment);
	} else {
		thread->cpu = moment->cpu;
		extend_running(scene, thread, moment->time_ns);
	}
	thread->place = PLACE_OFF_CPU;
	thread->left_as = moment->previous_state;
}

static void switch_in(const struct scene *scene, struct timeline *thread,
		      const struct moment *moment)
{
	const struct phases *phases = &scene->phases;
	uint64_t woken_ns = sub_or_zero(moment->time_ns, moment->ready_ns);
	if (thread->place != PLACE_OFF_CPU) {
		// If it left within the pause, that switch was lost; a new thread never left.
		bool is_new = moment->waker_tid && moment->off_ns == moment->ready_ns;
		if ((moment->off_ns && !is_new) || thread->place == PLACE_ON_CPU)
			extend(scene, thread, STATE_UNKNOWN,
			       sub_or_zero(moment->time_ns, moment->off_ns));
		thread->left_as = THREAD_SLEEPING;
	}
	// A preempted thread waits where it ran, until another CPU takes it; a woken one is placed.
	if (thread->left_as != THREAD_RUNNABLE) {
		struct segment *sleep = extend(scene, thread, STATE_BLOCKED, woken_ns);
		if (sleep && woken_ns <= phases->end_ns)
			sleep->waker_tid = moment->waker_tid;
		thread->woken_by_restart |= sleep && moment->waker_tid &&
					    woken_ns >= phases->restarting_ns &&
					    woken_ns <= phases->end_ns + RESTART_WAKE_SLACK_NS;
		thread->cpu = moment->cpu;
	}
	extend_ready(scene, thread, moment->time_ns);
	thread->place = PLACE_ON_CPU;
	thread->cpu = moment->cpu;
}

// A sample or an event shows that the thread runs, even if its switch is not in the trace.
static void see_running(const struct scene *scene, struct timeline *thread,
			const struct moment *moment)
{
	if (thread->place == PLACE_OFF_CPU)
		extend(scene, thread, STATE_UNKNOWN, moment->time_ns);
	thread->place = PLACE_ON_CPU;
	if (moment->kind == MOMENT_SAMPLE)
		thread->cpu = moment->cpu;
	extend_running(scene, thread, moment->time_ns);
}

static void hand_over_cpu(struct scene *scene, const struct moment *moment)
{
	if (moment->cpu == CPU_UNKNOWN)
		return;
	while (scene->cpus.count <= moment->cpu)
		array_add(&scene->cpus);
	struct cpu_timeline *cpu = &scene->cpus.items[moment->cpu];
	if (!cpu->tenures.count)
		array_add(&cpu->tenures)->when.start_ns = scene->phases.start_ns;
	struct tenure *ending = &cpu->tenures.items[cpu->tenures.count - 1];
	ending->when.end_ns = moment->time_ns;
	ending->last = moment->previous;
	ending->last_known = true;
	if (ending->first_known && ending->first.tid == ending->last.tid)
		ending->last = ending->first;
	*array_add(&cpu->tenures) = (struct tenure){
		.when = { moment->time_ns, UINT64_MAX },
		.first = moment->thread,
		.first_known = true,
	};
}

static void add_switch(struct scene *scene, const struct moment *moment)
{
	uint32_t pid = scene->phases.pid;
	struct timeline *leaving = scene_thread(scene, moment->previous.tid);
	if (!leaving && moment->previous.pid == pid && moment->previous.tid)
		leaving = add_thread(scene, moment->previous.tid);
	if (leaving)
		switch_out(scene, leaving, moment);
	if (moment->thread.pid == pid && moment->kind == MOMENT_TARGET_SWITCH)
		switch_in(scene, add_thread(scene, moment->thread.tid), moment);
	hand_over_cpu(scene, moment);
}

static struct join_wait *open_wait(struct timeline *thread)
{
	struct join_wait *last =
		thread->waits.count ? &thread->waits.items[thread->waits.count - 1] : NULL;
	return last && last->when.end_ns == UINT64_MAX ? last : NULL;
}

// A restart does not name its join; that is the one which its thread has just led.
static void release_waiters(struct scene *scene, const struct timeline *leader, uint64_t time_ns)
{
	scene_for_each_thread(thread, scene) {
		struct join_wait *wait = open_wait(thread);
		if (wait && !wait->releaser_tid && wait->id == leader->led_join_id) {
			wait->releaser_tid = leader->tid;
			wait->released_ns = time_ns;
		}
	}
}

static void add_join(struct scene *scene, struct timeline *thread, const struct moment *moment)
{
	struct join_wait *wait = open_wait(thread);
	scene->has_joins = true;
	if (wait)
		wait->when.end_ns = moment->time_ns;
	if (moment->join_ends)
		return;
	if (moment->join_type == JOIN_WAIT)
		*array_add(&thread->waits) = (struct join_wait){
			.when = { moment->time_ns, UINT64_MAX },
			.id = moment->join_id,
		};
	else if (moment->join_type == JOIN_RESTART)
		release_waiters(scene, thread, moment->time_ns);
	else
		thread->led_join_id = moment->join_id;
}

static void add_own_moment(struct scene *scene, struct timeline *thread,
			   const struct moment *moment)
{
	if (moment->kind == MOMENT_SIGNAL) {
		if (moment->time_ns <= scene->phases.suspended_ns) {
			thread->first_signal_ns = thread->first_signal_ns ?: moment->time_ns;
			thread->last_signal_ns = moment->time_ns;
		}
		return;
	}
	thread->gc_thread |= moment->kind != MOMENT_SAMPLE;
	see_running(scene, thread, moment);
	if (moment->kind == MOMENT_JOIN)
		add_join(scene, thread, moment);
}

static void add_steps(struct scene *scene, const struct moments *steps, bool look_ahead)
{
	size_t end = moments_find(steps, scene->phases.end_ns + 1);
	size_t limit = min_u64(steps->count, end + (look_ahead ? MAX_LOOK_AHEAD : 0));
	for (size_t i = moments_find(steps, scene->phases.start_ns); i < limit; i++) {
		const struct moment *moment = &steps->items[i];
		if (moment->kind <= MOMENT_OTHER_SWITCH) {
			add_switch(scene, moment);
		} else if (i < end && moment->thread.pid == scene->phases.pid) {
			add_own_moment(scene, add_thread(scene, moment->thread.tid), moment);
		}
	}
}

// Reclaim happens within a fault, so stalls may nest; those that touch become one.
static void add_stall(struct timeline *thread, struct episode stall)
{
	while (thread->stalls.count) {
		const struct episode *last = &thread->stalls.items[thread->stalls.count - 1];
		if (last->when.end_ns <= stall.when.start_ns)
			break;
		stall.when.start_ns = min_u64(stall.when.start_ns, last->when.start_ns);
		stall.amount = min_u64(stall.amount + last->amount, interval_length(stall.when));
		thread->stalls.count--;
	}
	*array_add(&thread->stalls) = stall;
}

static void add_throttle(struct timeline *thread, struct episode throttle)
{
	if (thread->throttles.count) {
		const struct episode *last = &thread->throttles.items[thread->throttles.count - 1];
		throttle.when.start_ns = max_u64(throttle.when.start_ns, last->when.end_ns);
	}
	if (interval_length(throttle.when))
		*array_add(&thread->throttles) = throttle;
}

static void add_notes(struct scene *scene, const struct moments *notes)
{
	const struct phases *phases = &scene->phases;
	size_t limit = min_u64(notes->count, moments_find(notes, phases->end_ns) + MAX_LOOK_AHEAD);
	for (size_t i = moments_find(notes, phases->start_ns); i < limit; i++) {
		const struct moment *note = &notes->items[i];
		struct episode episode = { { note->from_ns, note->to_ns }, note->amount, note };
		if (note->thread.pid != phases->pid || note->from_ns >= phases->end_ns ||
		    !interval_length(episode.when))
			continue;
		struct timeline *thread = add_thread(scene, note->thread.tid);
		(note->kind == MOMENT_STALL ? add_stall : add_throttle)(thread, episode);
	}
}

static bool has_gc_name(const struct model *model, uint32_t tid)
{
	const struct thread *thread = model_find_thread(model, tid);
	return thread && thread->name &&
	       (strcmp(thread->name, ".NET Server GC") == 0 ||
		strcmp(thread->name, ".NET BGC") == 0);
}

static void finish_thread(const struct scene *scene, struct timeline *thread)
{
	uint64_t end_ns = scene->phases.end_ns;
	// Without a switch, it was on a CPU throughout if it fired events or got to a safe point.
	bool ran = thread->gc_thread || thread->last_signal_ns;
	if (thread->place == PLACE_ON_CPU)
		extend_running(scene, thread, end_ns);
	else if (thread->place == PLACE_UNSEEN)
		extend(scene, thread, ran ? STATE_RUNNING : STATE_UNKNOWN, end_ns);
	else if (thread->left_as == THREAD_RUNNABLE)
		extend_ready(scene, thread, end_ns);
	else
		extend(scene, thread, STATE_BLOCKED, end_ns);
}

void scene_build(struct scene *scene, const struct pause_log *log, const struct model *model,
		 const struct phases *phases, bool look_ahead)
{
	scene_for_each_thread(thread, scene)
		map_remove(&scene->by_tid, thread->tid);
	array_for_each(cpu, &scene->cpus)
		cpu->tenures.count = 0;
	scene->thread_count = 0;
	scene->has_joins = false;
	scene->phases = *phases;

	add_thread(scene, phases->suspender_tid)->gc_thread = true;
	add_thread(scene, phases->restarter_tid)->gc_thread = true;
	add_notes(scene, &log->notes);
	add_steps(scene, &log->steps, look_ahead);
	scene_for_each_thread(thread, scene) {
		finish_thread(scene, thread);
		thread->gc_thread = thread->gc_thread || has_gc_name(model, thread->tid);
	}
}

void scene_deinit(struct scene *scene)
{
	array_for_each(thread, &scene->threads) {
		array_deinit(&thread->segments);
		array_deinit(&thread->throttles);
		array_deinit(&thread->stalls);
		array_deinit(&thread->waits);
	}
	array_for_each(cpu, &scene->cpus)
		array_deinit(&cpu->tenures);
	array_deinit(&scene->threads);
	array_deinit(&scene->cpus);
	map_deinit(&scene->by_tid);
}
