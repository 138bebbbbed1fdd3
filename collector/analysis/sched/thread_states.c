#include "collector/analysis/sched/thread_states.h"

// Of the history past the interval's end, so that frequent questions do not each read all of it.
#define MAX_LOOK_AHEAD 4096

uint64_t timeline_ns(const struct timeline *thread, unsigned states, struct interval interval)
{
	uint64_t sum = 0;
	timeline_for_each(segment, &thread->segments, interval)
		if (states & BIT(segment->state))
			sum += interval_length(interval_common(segment->when, interval));
	return sum;
}

uint64_t holdups_ns(const struct holdups *holdups, struct interval interval)
{
	double sum = 0;
	timeline_for_each(stall, holdups, interval)
		sum += (double)interval_length(interval_common(stall->when, interval)) *
		       ((double)stall->amount / (double)interval_length(stall->when));
	return sum < (double)interval_length(interval) ? (uint64_t)sum : interval_length(interval);
}

struct timeline *thread_states_find(const struct thread_states *states, uint32_t tid)
{
	uint64_t number = MAP_NUMBER(map_get(&states->by_tid, tid));
	return number ? &states->threads.items[number - 1] : NULL;
}

// Earlier timelines may move.
static struct timeline *add_thread(struct thread_states *states, uint32_t tid)
{
	struct timeline *thread = thread_states_find(states, tid);
	if (thread)
		return thread;
	if (states->thread_count == states->threads.count)
		array_add(&states->threads);
	thread = &states->threads.items[states->thread_count++];
	must_put(&states->by_tid, tid, MAP_VALUE(states->thread_count));
	thread->tid = tid;
	thread->leading = false;
	thread->segments.count = thread->throttles.count = thread->stalls.count = 0;
	thread->steals.count = thread->shortages.count = 0;
	thread->place = PLACE_UNSEEN;
	thread->left_as = THREAD_SLEEPING;
	thread->cpu = CPU_UNKNOWN;
	return thread;
}

static uint64_t covered_until(const struct thread_states *states, const struct timeline *thread)
{
	size_t count = thread->segments.count;
	return count ? thread->segments.items[count - 1].when.end_ns : states->when.start_ns;
}

// Covers the timeline up to a time. NULL if it reaches that far already.
static struct segment *extend(const struct thread_states *states, struct timeline *thread,
			      enum lane_state state, uint64_t until_ns)
{
	struct interval when = { covered_until(states, thread),
				 min_u64(until_ns, states->when.end_ns) };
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

static void extend_ready(const struct thread_states *states, struct timeline *thread,
			 uint64_t until_ns)
{
	struct interval wait = { covered_until(states, thread), until_ns };
	timeline_for_each(throttle, &thread->throttles, wait) {
		extend(states, thread, STATE_READY, throttle->when.start_ns);
		struct segment *segment = extend(states, thread, STATE_THROTTLED,
						 min_u64(throttle->when.end_ns, until_ns));
		if (segment)
			segment->throttle = throttle->note;
	}
	extend(states, thread, STATE_READY, until_ns);
}

static void extend_running(const struct thread_states *states, struct timeline *thread,
			   uint64_t until_ns)
{
	size_t count = thread->segments.count;
	struct segment *last = count ? &thread->segments.items[count - 1] : NULL;
	if (!count || last->state != STATE_RUNNING) {
		extend(states, thread, STATE_RUNNING, until_ns);
		return;
	}
	last->when.end_ns = max_u64(last->when.end_ns, min_u64(until_ns, states->when.end_ns));
	last->cpu = thread->cpu;
}

static void extend_unknown_absence(const struct thread_states *states, struct timeline *thread,
				   uint64_t until_ns)
{
	struct segment *segment = extend(states, thread, STATE_UNKNOWN, until_ns);
	if (segment)
		segment->began_asleep = thread->left_as == THREAD_SLEEPING;
}

// The switch to a thread is missing. If it was preempted on the CPU that it now leaves, it waited
// at least until that CPU last changed hands.
static void extend_unseen_run(const struct thread_states *states, struct timeline *thread,
			      const struct sched_event *leaving)
{
	uint16_t cpu = leaving->cpu;
	if (thread->left_as == THREAD_RUNNABLE && thread->cpu == cpu && cpu < states->cpus.count) {
		const struct cpu_timeline *shared = &states->cpus.items[cpu];
		extend_ready(states, thread,
			     shared->slices.items[shared->slices.count - 1].when.start_ns);
	}
	thread->cpu = cpu;
	extend_unknown_absence(states, thread, leaving->time_ns);
}

static void switch_out(const struct thread_states *states, struct timeline *thread,
		       const struct sched_event *event)
{
	if (thread->place == PLACE_OFF_CPU) {
		extend_unseen_run(states, thread, event);
	} else {
		thread->cpu = event->cpu;
		extend_running(states, thread, event->time_ns);
	}
	thread->place = PLACE_OFF_CPU;
	thread->left_as = event->previous_state;
}

static void switch_in(const struct thread_states *states, struct timeline *thread,
		      const struct sched_event *event)
{
	uint64_t woken_ns = sub_or_zero(event->time_ns, event->ready_ns);
	if (thread->place != PLACE_OFF_CPU) {
		// If it left within the interval, that switch was lost, or came before the
		// kernel could know of the pause. A new thread never left.
		bool is_new = event->waker_tid && event->off_ns == event->ready_ns;
		if ((event->off_ns && !is_new) || thread->place == PLACE_ON_CPU)
			extend(states, thread, states->thinned ? STATE_RUNNING : STATE_UNKNOWN,
			       sub_or_zero(event->time_ns, event->off_ns));
		thread->left_as = THREAD_SLEEPING;
	}
	// A preempted thread waits where it ran, until another CPU takes it; a woken one is placed.
	if (thread->left_as != THREAD_RUNNABLE) {
		struct segment *sleep = extend(states, thread, STATE_BLOCKED, woken_ns);
		if (sleep) {
			sleep->waker_tid = event->waker_tid;
			sleep->woken_ns = woken_ns;
		}
		thread->cpu = event->cpu;
	}
	extend_ready(states, thread, event->time_ns);
	thread->place = PLACE_ON_CPU;
	thread->cpu = event->cpu;
}

// A sample or an event shows that the thread runs, even if its switch is not in the trace.
static void see_running(const struct thread_states *states, struct timeline *thread,
			const struct sched_event *event)
{
	if (thread->place == PLACE_OFF_CPU)
		extend_unknown_absence(states, thread, event->time_ns);
	thread->place = PLACE_ON_CPU;
	if (event->kind == EVENT_SAMPLE)
		thread->cpu = event->cpu;
	extend_running(states, thread, event->time_ns);
}

static void hand_over_cpu(struct thread_states *states, const struct sched_event *event)
{
	if (event->cpu == CPU_UNKNOWN)
		return;
	struct cpu_timeline *cpu = array_at(&states->cpus, event->cpu);
	if (!cpu->slices.count)
		array_add(&cpu->slices)->when.start_ns = states->when.start_ns;
	struct cpu_slice *ending = &cpu->slices.items[cpu->slices.count - 1];
	ending->when.end_ns = event->time_ns;
	ending->last = event->previous;
	ending->last_known = true;
	if (ending->first_known && ending->first.tid == ending->last.tid)
		ending->last = ending->first;
	*array_add(&cpu->slices) = (struct cpu_slice){
		.when = { event->time_ns, UINT64_MAX },
		.first = event->thread,
		.first_known = true,
	};
}

static void add_switch(struct thread_states *states, const struct sched_event *event)
{
	uint32_t pid = states->pid;
	struct timeline *leaving = thread_states_find(states, event->previous.tid);
	if (!leaving && event->previous.pid == pid && event->previous.tid)
		leaving = add_thread(states, event->previous.tid);
	if (leaving)
		switch_out(states, leaving, event);
	if (event->thread.pid == pid && event->kind == EVENT_TARGET_SWITCH)
		switch_in(states, add_thread(states, event->thread.tid), event);
	hand_over_cpu(states, event);
}

static void add_own_event(struct thread_states *states, const struct sched_event *event)
{
	struct timeline *thread = add_thread(states, event->thread.tid);
	if (event->kind == EVENT_MARK)
		*array_add(&states->marks) = event;
	if (event->kind == EVENT_SAMPLE || event->mark.ran)
		see_running(states, thread, event);
}

static void add_steps(struct thread_states *states, const struct sched_events *steps,
		      bool look_ahead)
{
	size_t end = sched_events_find(steps, states->when.end_ns + 1);
	size_t limit = min_u64(steps->count, end + (look_ahead ? MAX_LOOK_AHEAD : 0));
	for (size_t i = sched_events_find(steps, states->when.start_ns); i < limit; i++) {
		const struct sched_event *event = &steps->items[i];
		if (event->kind == EVENT_TARGET_SWITCH || event->kind == EVENT_OTHER_SWITCH)
			add_switch(states, event);
		else if (i < end && event->thread.pid == states->pid)
			add_own_event(states, event);
	}
}

// Reclaim happens within a fault, so stalls may nest; those that touch become one.
static void add_stall(struct holdups *stalls, struct holdup stall)
{
	while (stalls->count) {
		const struct holdup *last = &stalls->items[stalls->count - 1];
		if (last->when.end_ns <= stall.when.start_ns)
			break;
		stall.when.start_ns = min_u64(stall.when.start_ns, last->when.start_ns);
		stall.amount = min_u64(stall.amount + last->amount, interval_length(stall.when));
		stalls->count--;
	}
	*array_add(stalls) = stall;
}

static void add_throttle(struct timeline *thread, struct holdup throttle)
{
	if (thread->throttles.count) {
		const struct holdup *last = &thread->throttles.items[thread->throttles.count - 1];
		throttle.when.start_ns = max_u64(throttle.when.start_ns, last->when.end_ns);
	}
	if (interval_length(throttle.when))
		*array_add(&thread->throttles) = throttle;
}

static void add_notes(struct thread_states *states, const struct sched_events *notes)
{
	size_t limit = min_u64(notes->count,
			       sched_events_find(notes, states->when.end_ns) + MAX_LOOK_AHEAD);
	for (size_t i = sched_events_find(notes, states->when.start_ns); i < limit; i++) {
		const struct sched_event *note = &notes->items[i];
		struct holdup holdup = { { note->from_ns, note->to_ns }, note->amount, note };
		if (note->thread.pid != states->pid || note->from_ns >= states->when.end_ns ||
		    !interval_length(holdup.when))
			continue;
		struct timeline *thread = add_thread(states, note->thread.tid);
		if (note->kind == EVENT_THROTTLE)
			add_throttle(thread, holdup);
		else
			add_stall(note->kind == EVENT_STEAL ? &thread->steals : &thread->stalls,
				  holdup);
		if (note->kind == EVENT_STALL &&
		    (note->stall_kind == STALL_MAJOR_FAULT || note->stall_kind == STALL_RECLAIM))
			add_stall(&thread->shortages, holdup);
	}
}

static void finish_thread(const struct thread_states *states, struct timeline *thread)
{
	uint64_t end_ns = states->when.end_ns;
	if (thread->place == PLACE_ON_CPU)
		extend_running(states, thread, end_ns);
	else if (thread->place == PLACE_UNSEEN)
		extend(states, thread, STATE_UNKNOWN, end_ns);
	else if (thread->left_as == THREAD_RUNNABLE)
		extend_ready(states, thread, end_ns);
	else
		extend(states, thread, STATE_BLOCKED, end_ns);
}

void thread_states_build(struct thread_states *states, const struct sched_history *history,
			 uint32_t pid, struct interval when, const uint32_t *tids, size_t tid_count,
			 bool look_ahead)
{
	thread_states_for_each(thread, states)
		map_remove(&states->by_tid, thread->tid);
	array_for_each(cpu, &states->cpus)
		cpu->slices.count = 0;
	states->thread_count = states->marks.count = 0;
	states->pid = pid;
	states->when = when;
	states->thinned = sched_history_is_thinned(history, pid, when);

	for (size_t i = 0; i < tid_count; i++)
		add_thread(states, tids[i]);
	add_notes(states, &history->notes);
	add_steps(states, &history->steps, look_ahead);
	thread_states_for_each(thread, states)
		finish_thread(states, thread);
}

void thread_states_deinit(struct thread_states *states)
{
	array_for_each(thread, &states->threads) {
		array_deinit(&thread->segments);
		array_deinit(&thread->throttles);
		array_deinit(&thread->stalls);
		array_deinit(&thread->steals);
		array_deinit(&thread->shortages);
	}
	array_for_each(cpu, &states->cpus)
		array_deinit(&cpu->slices);
	array_deinit(&states->threads);
	array_deinit(&states->cpus);
	array_deinit(&states->marks);
	map_deinit(&states->by_tid);
}
