// Decides which switches of a thinned process are recorded, without a hash or a clock of ours.
//
// A thread that leaves its CPU unrecorded only gets a note. When it is back, the note and the
// scheduler's own statistics tell how long it waited, and how much of that for a CPU. One that
// yields, as the pool's idle threads do without end, gets not even that.
#pragma once

#include "arch_registers.h"
#include "bpf/sched/pauses.h"
#include "bpf/sched/task_state.h"
#include "bpf/sched/throttle.h"
#include "bpf/sched/wait_budget.h"

#define NOTE_COUNT 16384
// A thread's first switch in each stretch of 2^29 ns is recorded, and brings its totals.
#define TOTALS_SHIFT 29
#define THINNED_WAIT_COST_NS (1000 * MS / 200)
#define WEIGHT_OF_A_CPU 8

// Times are on the scheduler's clock.
struct wait_note {
	__u64 left_at, delay_ns;
	__u32 kernel_tid, runs;
	__u8 left_as;
	bool skippable; // Else the wait is in the thread's track.
};

// By the low bits of the tid. A thread that finds another's note has its switches recorded.
static struct wait_note wait_notes[NOTE_COUNT];

struct noted_wait {
	__u64 off_ns, ready_ns;
	__u32 left_as;
};

static __always_inline bool kernel_can_thin(void)
{
	return bpf_core_field_exists(struct task_struct, sched_info.pcount) &&
	       bpf_core_field_exists(struct cfs_rq, rq);
}

static __always_inline __u64 scheduler_clock(const struct task_struct *task)
{
	return task->se.cfs_rq->rq->clock;
}

static __always_inline struct wait_note *note_of(const struct task_struct *task)
{
	return &wait_notes[(__u32)task->pid % NOTE_COUNT];
}

// The scheduler's statistics of a thread that is about to run.
struct standing {
	__u64 delay_ns; // All its time in run queues.
	__u64 queued_ns; // The last part of that, in this queue.
	__u32 runs;
};

static __always_inline struct standing standing_of(__u64 clock, __u64 queued_at, __u64 delay_ns,
						   __u32 runs)
{
	__u64 queued_ns = queued_at && queued_at < clock ? clock - queued_at : 0;
	return (struct standing){ delay_ns + queued_ns, queued_ns, runs };
}

// For a thread that has a note. Only a yield leaves that out of date.
static __always_inline struct noted_wait note_read(const struct wait_note *note,
						   struct standing standing, __u64 clock)
{
	if (note->runs != standing.runs)
		return (struct noted_wait){ standing.queued_ns | 1, standing.queued_ns | 1,
					    LEFT_RUNNABLE };
	__u64 off_ns = clock > note->left_at ? clock - note->left_at : 1;
	__u64 ready_ns = standing.delay_ns - note->delay_ns;
	bool only_ready = note->left_as == LEFT_RUNNABLE || ready_ns > off_ns;
	return (struct noted_wait){ off_ns, only_ready ? off_ns : ready_ns, note->left_as };
}

// Of the wait that the thread is in.
static __always_inline bool note_is_current(const struct wait_note *note,
					    const struct task_struct *task)
{
	return note->kernel_tid == task->pid && note->runs == (__u32)task->sched_info.pcount;
}

static __always_inline bool is_held_by_quota(const struct task_struct *task)
{
	if (kernel_throttles_tasks())
		return task->throttled;
	return kernel_throttles() && task->se.cfs_rq->throttle_count > 0;
}

enum keeping {
	KEEP_NOTHING,
	KEEP_WAIT, // The thread's own wait.
	KEEP_ALL, // Also who has the CPU meanwhile.
};

static __always_inline bool is_at_ease(const struct process_watch *watch)
{
	return kernel_can_thin() && watch && watch->thinned && !watch->paused_until_ns;
}

// The two tests that most switches end with. A yield is never the first sign of a pause.
static __always_inline bool thin_ignores_out(const struct process_watch *watch,
					     struct task_struct *task)
{
	return is_at_ease(watch) && !task_state(task) && is_yielding(task) &&
	       !is_held_by_quota(task);
}

static __always_inline bool thin_ignores_in(const struct process_watch *watch,
					    const struct task_struct *task)
{
	if (!is_at_ease(watch))
		return false;
	__u64 clock = scheduler_clock(task), arrival = task->sched_info.last_arrival;
	return clock - arrival < LONG_WAIT_NS && !((clock ^ arrival) >> TOTALS_SHIFT);
}

// Reading the flag is most of what a switch still costs. `dice` is any that changes with each run.
static __always_inline bool skips_look(const struct process_watch *watch, __u32 dice)
{
	return watch->in_storm && dice >> 29;
}

// A thread that loses its CPU to another process may be the last of its own to look for long.
static __always_inline bool looks_on_leaving(const struct process_watch *watch, __u32 dice,
					     struct task_struct *task, __u32 state, bool to_sibling)
{
	if ((state != LEFT_RUNNABLE || to_sibling) && skips_look(watch, dice))
		return false;
	return watch->flag_address && !(state == LEFT_RUNNABLE && is_yielding(task));
}

static __always_inline enum keeping thin_switch_out(struct process_watch *watch, __u32 dice,
						    struct task_struct *task, __u32 state,
						    bool to_sibling)
{
	if (!watch || !kernel_can_thin())
		return KEEP_ALL;
	bool looks =
		watch->paused_until_ns || looks_on_leaving(watch, dice, task, state, to_sibling);
	bool paused = looks && pause_look(watch);
	if (!watch->thinned)
		return KEEP_ALL;
	struct wait_note *note = note_of(task);
	// A thread's totals count from a switch that was recorded.
	bool skippable = !paused && note->kernel_tid == task->pid && !is_held_by_quota(task);
	*note = (struct wait_note){ scheduler_clock(task),
				    task->sched_info.run_delay,
				    task->pid,
				    task->sched_info.pcount,
				    state,
				    skippable };
	return paused ? KEEP_ALL : skippable ? KEEP_NOTHING : KEEP_WAIT;
}

static __always_inline enum keeping thin_wake(struct process_watch *watch, __u32 dice,
					      const struct task_struct *task)
{
	if (!watch || !kernel_can_thin())
		return KEEP_ALL;
	if (watch->flag_address && !skips_look(watch, dice)) {
		const struct task_struct *waker = current_task();
		if (READ(waker, tgid) == task->tgid && !pause_look(watch))
			pause_expect_if_session(watch, task);
	}
	if (!watch->thinned)
		return KEEP_ALL;
	bool paused = watch->paused_until_ns;
	if (!paused && !is_held_by_quota(task))
		return KEEP_NOTHING;
	struct wait_note *note = note_of(task);
	if (note->kernel_tid == task->pid)
		note->skippable = false;
	return paused ? KEEP_ALL : KEEP_WAIT;
}

// Long waits are rationed as their stacks are. `clock` is that of the thread's new CPU.
static __always_inline bool thin_keeps_switch_in(struct process_watch *watch,
						 const struct task_struct *task, __u64 clock)
{
	if (!is_at_ease(watch))
		return true;
	const struct wait_note *note = note_of(task);
	if (note->kernel_tid != task->pid || (note_is_current(note, task) && !note->skippable) ||
	    (clock ^ task->sched_info.last_arrival) >> TOTALS_SHIFT)
		return true;
	struct standing standing = standing_of(clock, task->sched_info.last_queued,
					       task->sched_info.run_delay, task->sched_info.pcount);
	struct noted_wait wait = note_read(note, standing, clock);
	if (wait.off_ns < LONG_WAIT_NS)
		return false;
	__u64 weight_ns = wait.off_ns * (waits_for_storage(wait.left_as) ? WEIGHT_OF_STORAGE : 1) +
			  wait.ready_ns * (WEIGHT_OF_A_CPU - 1);
	if (!budget_allows(watch->waits_paid_ns, THINNED_WAIT_COST_NS, clock, weight_ns))
		return false;
	budget_spend(&watch->waits_paid_ns, THINNED_WAIT_COST_NS, clock);
	return true;
}
