// The program that records the targets' context switches. It runs with interrupts off.
#pragma once

#include "bpf/pending_switch.h"
#include "bpf/sched/steal.h"
#include "bpf/sched/task_state.h"
#include "bpf/sched/throttle.h"
#include "bpf/sched/wait_budget.h"
#include "bpf/sched/wakes.h"

#include <bpf/bpf_tracing.h>

#define LONGEST_HOLD_NS (10 * MS) // Within the lag of the reader's watermark.

bool hand_over_switches SHARED;

static __always_inline volatile struct switch_plan *plan_of(const struct here *here)
{
	return &here->state->plan;
}

static __always_inline void switch_out(const struct here *here, struct task_struct *task, __u32 pid,
				       __u32 state, const struct steal_track *steal)
{
	struct thread_track *track = track_get(task, pid);
	if (!track)
		return;
	if (kernel_can_thin())
		track->left_runs = task->sched_info.pcount;
	if (plan_of(here)->previous_watched)
		track_catch_up(track, task);
	track->switched_out_ns = here->now;
	track->left_for_storage = waits_for_storage(state);
	track->preempted = state == LEFT_RUNNABLE;
	if (state == LEFT_RUNNABLE) {
		if (plan_of(here)->keeping == KEEP_ALL)
			begin_waiting(here, &track->preempted_on, here->cpu);
		throttle_wait_begins(&track->throttle, task, here->now, false);
	} else {
		end_waiting(here, &track->preempted_on); // If its last switch in was not seen.
		if (track->woken_ns + STALE_WAKE_NS < here->now)
			end_waiting(here, &track->woken_on);
	}
	stall_switch_out(track, task, state, here->now);
	steal_switch_out(track, steal);
}

// A thread that a pause waits for may have lost its CPU, unrecorded, before the pause began.
static __always_inline void adopt_preempted(const struct here *here, struct thread_track *track,
					    const struct task_struct *task)
{
	struct wait_note *note = note_of(task);
	if (!kernel_can_thin() || !note->skippable || !note_is_current(note, task) ||
	    note->left_as != LEFT_RUNNABLE)
		return;
	note->skippable = false;
	throttle_wait_begins(&track->throttle, task, here->now, false);
	begin_waiting(here, &track->woken_on, task_cpu(task));
}

static __always_inline void report_throttle(const struct here *here, struct thread_track *track,
					    __u64 ready_ns)
{
	struct throttle_track *throttle = &track->throttle;
	__u64 duration_ns = throttle->duration_ns < ready_ns ? throttle->duration_ns : ready_ns;
	__u64 end_ns = throttle->from_ns + throttle->duration_ns;
	__u64 ago_ns = end_ns < here->now ? here->now - end_ns : 0;
	throttle->duration_ns = 0;
	struct sched_slot *slot = slot_reserve(here, SLOT_THROTTLE, track->pid, track->tid);
	if (!slot)
		return;
	slot->throttle.duration_ns = duration_ns;
	slot->throttle.ended_ago_ns =
		ago_ns + duration_ns < ready_ns ? ago_ns : ready_ns - duration_ns;
	slot->throttle.cgroup_id = name_limit(throttle->group, here->now - 1);
	slot_submit(here);
}

static __always_inline void read_tracked_wait(const struct thread_track *track, __u64 now,
					      struct stack_switch *change)
{
	__u64 out_ns = track->switched_out_ns;
	change->off_ns = out_ns && out_ns < now ? now - out_ns : 0;
	if (track->preempted) {
		change->ready_ns = change->off_ns;
	} else if (track->woken_ns > track->switched_in_ns && track->woken_ns < now) {
		change->ready_ns = now - (track->woken_ns > out_ns ? track->woken_ns : out_ns);
		change->waker_tid = track->waker_tid;
	}
}

// What ran, slept and waited between the last recorded switch in and the wait that ends now.
static __always_inline void report_totals(const struct here *here, const struct thread_track *track,
					  const struct totals_track *totals)
{
	const struct totals_track *before = &track->totals;
	struct stack_switch wait = { 0 };
	read_tracked_wait(track, here->now, &wait);
	__u32 skipped = totals->runs - before->runs - 1;
	struct sched_slot *slot = before->runs && skipped && wait.off_ns
					  ? slot_reserve(here, SLOT_TOTALS, track->pid, track->tid)
					  : NULL;
	if (!slot)
		return;
	__s64 running_ns = totals->running_ns - before->running_ns;
	__s64 ready_ns = totals->delay_ns - before->delay_ns - wait.ready_ns;
	ready_ns = ready_ns > 0 ? ready_ns : 0;
	__s64 blocked_ns = track->switched_out_ns - track->switched_in_ns - running_ns - ready_ns;
	slot->previous_state = skipped;
	slot->totals.running_ns = running_ns;
	slot->totals.ready_ns = ready_ns;
	slot->totals.blocked_ns = blocked_ns > 0 ? blocked_ns : 0;
	slot_submit(here);
}

// Under a watch, the start of a wait or its wake-up may have gone unrecorded. This enters them in
// the track of a thread that is about to run.
VERIFIED_ONCE int complete_wait(__u64 task_address, __u64 now, __u64 clock)
{
	const struct task_struct *task = (const void *)task_address;
	struct thread_track *track = track_find(task);
	struct here here = { .state = state_of(bpf_get_smp_processor_id()), .now = now };
	if (!kernel_can_thin() || !track || !here.state)
		return 0;
	struct standing standing = standing_of(clock, BPF_CORE_READ(task, sched_info.last_queued),
					       BPF_CORE_READ(task, sched_info.run_delay),
					       BPF_CORE_READ(task, sched_info.pcount));
	__u64 ready_ns = standing.queued_ns;
	if (track->left_runs != standing.runs) {
		__u32 kernel_tid = BPF_CORE_READ(task, pid);
		const struct wait_note *note = &wait_notes[kernel_tid % NOTE_COUNT];
		struct noted_wait wait = { 0, ready_ns, LEFT_SLEEPING };
		if (note->kernel_tid == kernel_tid)
			wait = note_read(note, standing, clock);
		ready_ns = wait.ready_ns;
		track->switched_out_ns = wait.off_ns ? now - wait.off_ns : 0;
		track->preempted = wait.left_as == LEFT_RUNNABLE;
		track->left_for_storage = waits_for_storage(wait.left_as);
		track->stall = (struct stall_track){ 0 };
		if (track->woken_ns + STALE_WAKE_NS < track->switched_out_ns)
			track->woken_ns = 0;
	}
	if (track->woken_ns <= track->switched_in_ns) {
		track->woken_ns = now - ready_ns;
		track->waker_tid = 0;
	}
	struct totals_track totals = { BPF_CORE_READ(task, se.sum_exec_runtime), standing.delay_ns,
				       standing.runs + 1 };
	report_totals(&here, track, &totals);
	track->totals = totals;
	track->seen_runs = totals.runs;
	return 0;
}

// Fills in the wait that ends, and returns whether that may have been for storage.
static __always_inline bool switch_in(const struct here *here, struct task_struct *task,
				      struct stack_switch *change, const struct steal_track *steal)
{
	struct thread_track *track = track_get(task, change->pid);
	if (!track)
		return false;
	__u64 now = here->now;
	if (plan_of(here)->clock)
		complete_wait(address_of(task), now, plan_of(here)->clock);
	read_tracked_wait(track, now, change);
	track->switched_in_ns = now;
	track->preempted = false;
	end_waits(here, track);
	throttle_leave_queue(&track->throttle, task, now);
	if (kernel_throttles() && track->throttle.duration_ns && change->ready_ns)
		report_throttle(here, track, change->ready_ns);
	stall_switch_in(track, change->ready_ns, now);
	track->steal = *steal;
	return track->left_for_storage;
}

static __always_inline void hand_over(const struct stack_switch *change)
{
	__u32 zero = 0;
	struct stack_switch *pending = bpf_map_lookup_elem(&pending_switch, &zero);
	if (!pending)
		return;
	__u32 overwritten = pending->overwritten + (pending->time_ns != 0);
	*pending = *change;
	pending->overwritten = overwritten;
}

static __always_inline void submit_switch(const struct here *here, __u32 kind,
					  const struct stack_switch *change)
{
	struct sched_slot *slot = slot_reserve(here, kind, change->pid, change->tid);
	if (!slot)
		return;
	slot->previous_state = change->previous_state;
	slot->change.off_ns = change->off_ns;
	slot->change.ready_ns = change->ready_ns;
	slot->change.waker_tid = change->waker_tid;
	slot->change.previous_tid = change->previous_tid;
	slot_submit(here);
}

// A thread whose process has ceased to be a target may still be counted as waiting.
static __always_inline void forget_wait(const struct here *here, struct task_struct *task)
{
	struct thread_track *track = track_find(task);
	if (track)
		end_waits(here, track);
}

// Readers take the thread that leaves to have held the CPU since the last recorded switch. After a
// long wait that nobody followed, this says since when it really has.
VERIFIED_ONCE int report_hold(__u64 now, __u64 held_ns, __u32 pid, __u32 tid)
{
	struct here then = { .state = state_of(bpf_get_smp_processor_id()),
			     .now = now - (held_ns < LONGEST_HOLD_NS ? held_ns : LONGEST_HOLD_NS) };
	if (tid && then.state && then.now > then.state->switched_ns + STALE_WAKE_NS)
		submit_switch(&then, SLOT_OTHER_SWITCH,
			      &(struct stack_switch){ .pid = pid ?: tid, .tid = tid });
	return 0;
}

// Returns whether anything is to be recorded.
static __always_inline bool plan_switch(const struct here *here, bool preempted,
					struct task_struct *previous, __u32 previous_pid,
					struct task_struct *next, __u32 next_pid)
{
	__u32 previous_marks = marks_of(here->table, previous_pid);
	__u32 next_marks = marks_of(here->table, next_pid);
	volatile struct switch_plan *plan = plan_of(here);
	plan->keeping = KEEP_NOTHING;
	if (previous_marks & MARK_SCHEDULING) {
		struct process_watch *watch = watch_of(previous_pid, previous_marks);
		plan->previous_watched = watch != NULL;
		if (!watch)
			plan->keeping = KEEP_ALL;
		else if (!thin_ignores_out(watch, previous))
			plan->keeping = thin_switch_out(watch, here->state->dice, previous,
							leaving_state(previous, preempted),
							next_pid == previous_pid);
	}
	plan->next_kept = false;
	plan->clock = 0;
	if (next_marks & MARK_SCHEDULING) {
		struct process_watch *watch = watch_of(next_pid, next_marks);
		if (!watch || !kernel_can_thin()) {
			plan->next_kept = true;
		} else if (anyone_waits(here->state) || !thin_ignores_in(watch, next)) {
			plan->clock = scheduler_clock(previous);
			plan->next_kept = thin_keeps_switch_in(watch, next, plan->clock);
		}
	}
	return plan->keeping | plan->next_kept | anyone_waits(here->state);
}

static __always_inline void report_switch(struct here *here, bool preempted,
					  struct task_struct *previous, struct task_struct *next)
{
	__u32 previous_pid = lasting_pid(previous);
	__u32 next_pid = lasting_pid(next);
	if (!plan_switch(here, preempted, previous, previous_pid, next, next_pid))
		return;
	const volatile struct switch_plan *plan = plan_of(here);
	here->now = bpf_ktime_get_ns();
	struct stack_switch change = {
		.time_ns = here->now,
		.previous_tid = introduce(here, previous, previous_pid),
		.previous_state = leaving_state(previous, preempted),
		.tid = introduce(here, next, next_pid),
	};
	change.pid = next_pid ?: change.tid;
	struct steal_track steal = steal_read(previous, here->now);
	if (plan->keeping)
		switch_out(here, previous, previous_pid, change.previous_state, &steal);
	bool for_storage = false;
	if (plan->next_kept)
		for_storage = switch_in(here, next, &change, &steal);
	else
		forget_wait(here, next);
	if (kernel_can_thin() && plan->clock && change.ready_ns >= LONG_WAIT_NS) {
		__u64 held_ns = plan->clock - previous->sched_info.last_arrival;
		if (held_ns < change.ready_ns)
			report_hold(here->now, held_ns, previous_pid, change.previous_tid);
	}
	here->state->switched_ns = here->now;
	if (hand_over_switches && change.off_ns && wait_gets_stack(&change, for_storage))
		hand_over(&change);
	else
		submit_switch(here, plan->next_kept ? SLOT_TARGET_SWITCH : SLOT_OTHER_SWITCH,
			      &change);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct here here;
	if (!here_init(&here))
		return 0;
	__u64 begun_ns = own_time_begin(here.state);
	report_switch(&here, preempted, previous, next);
	if (!preempted && task_state(previous) & TASK_DEAD) {
		forget_wait(&here, previous);
		track_remove(address_of(previous));
	}
	own_time_end(here.state, begun_ns);
	return 0;
}
