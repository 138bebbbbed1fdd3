// Programs that follow who waits for which CPU. A wake-up is only noted in the thread's track, and
// leaves with the switch that it leads to. All of them run with interrupts off.
#pragma once

#include "arch_registers.h"
#include "bpf/sched/slots.h"
#include "bpf/sched/thinning.h"

#include <bpf/bpf_tracing.h>

// A wake-up this long before a thread went to sleep was not meant for that sleep.
#define STALE_WAKE_NS (50 * US)

struct preempt_count_place preempt_count SHARED;

static __always_inline bool anyone_waits(const struct cpu_state *state)
{
	__u64 parts = *(const volatile __u64 *)&state->waiting;
	return (__u32)(parts + (parts >> 32));
}

static __always_inline bool count_waiting(const struct here *here, __u32 cpu, int change)
{
	if (cpu == here->cpu) {
		here->state->waiting_parts[0] += change;
		return true;
	}
	struct cpu_state *state = state_of(cpu);
	if (state)
		__sync_fetch_and_add(&state->waiting_parts[1], change);
	return state;
}

// `place` is one of a track's two. Only one CPU at a time sets each, and only if it is 0, and only
// one clears it. That keeps the counts right without an atomic exchange, which Linux 5.10 lacks.
static __always_inline void begin_waiting(const struct here *here, volatile __u32 *place, __u32 cpu)
{
	if (!*place && count_waiting(here, cpu, 1))
		*place = cpu + 1;
}

static __always_inline bool end_waiting(const struct here *here, volatile __u32 *place)
{
	__u32 waited_on = *place;
	if (!waited_on)
		return false;
	*place = 0;
	return count_waiting(here, waited_on - 1, -1);
}

static __always_inline void end_waits(const struct here *here, struct thread_track *track)
{
	end_waiting(here, &track->woken_on);
	end_waiting(here, &track->preempted_on);
}

static __always_inline __u32 task_cpu(const struct task_struct *task)
{
	if (bpf_core_field_exists(task->thread_info.cpu))
		return task->thread_info.cpu;
	return ((const struct task_struct___5_15 *)task)->cpu;
}

static __always_inline void note_wake(struct here *here, struct thread_track *track,
				      const struct task_struct *task, struct task_struct *waker,
				      bool by_interrupt, enum keeping keeping)
{
	if (READ(waker, pid) == task->pid)
		return;
	here->now = bpf_ktime_get_ns();
	__u32 waker_pid = by_interrupt ? 0 : lasting_pid(waker);
	track->waker_tid = waker_pid ? introduce(here, waker, waker_pid) : 0;
	track->woken_ns = here->now;
	// One that was preempted on its way to sleep is waiting already.
	if (!track->preempted)
		throttle_wait_begins(&track->throttle, task, here->now, true);
	if (keeping == KEEP_ALL)
		begin_waiting(here, &track->woken_on, task_cpu(task));
}

static __always_inline void report_wake(struct here *here, const void *context,
					struct task_struct *task)
{
	__u32 pid = task_pid(task), marks = marks_of(here->table, pid);
	if (!(marks & MARK_SCHEDULING))
		return;
	enum keeping keeping = thin_wake(watch_of(pid, marks), here->state->dice, task);
	struct thread_track *track = keeping ? track_get(task, pid) : NULL;
	if (!track)
		return;
	struct task_struct *waker = current_task();
	note_wake(here, track, task, waker,
		  in_interrupt(waker, context, preempt_count.offset, preempt_count.wide), keeping);
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct here here;
	if (!here_init(&here))
		return 0;
	__u64 begun_ns = own_time_begin(here.state);
	report_wake(&here, ctx, task);
	own_time_end(here.state, begun_ns);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_first_wake, struct task_struct *task)
{
	struct here here;
	__u32 pid = here_init(&here) ? task_pid(task) : 0;
	struct thread_track *track =
		pid && marks_of(here.table, pid) & MARK_SCHEDULING ? track_get(task, pid) : NULL;
	if (track) {
		note_wake(&here, track, task, current_task(), false, KEEP_ALL);
		track->switched_out_ns = track->woken_ns;
	}
	return 0;
}

SEC("tp_btf/sched_migrate_task")
int BPF_PROG(on_migration, struct task_struct *task, int cpu)
{
	const struct cpu_state *state = state_of(task_cpu(task));
	struct thread_track *track =
		state && (anyone_waits(state) || is_held_by_quota(task)) ? track_find(task) : NULL;
	struct here here;
	if (!track || !here_init(&here))
		return 0;
	if (end_waiting(&here, &track->woken_on))
		begin_waiting(&here, &track->woken_on, cpu);
	if (end_waiting(&here, &track->preempted_on))
		begin_waiting(&here, &track->preempted_on, cpu);
	throttle_task_moves(&track->throttle, task, cpu);
	return 0;
}
