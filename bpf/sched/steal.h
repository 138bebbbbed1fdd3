// Programs that tell when a hypervisor took the CPU from under a target's running thread.
//
// The kernel adds that time up for each CPU, whenever it updates the run queue's clock or, in some
// builds, only at its tick. What the total gains while a thread is on the CPU is that thread's.
#pragma once

#include "bpf/sched/stalls.h"

#define LEAST_STEAL_NS (5 * US) // Less is carried over to the thread's next report.

static __always_inline bool kernel_counts_steal(void)
{
	return bpf_core_field_exists(struct rq, prev_steal_time);
}

static __always_inline __u64 steal_total_ns(const struct rq *queue)
{
	if (bpf_core_field_exists(queue->prev_steal_time_rq))
		return READ(queue, prev_steal_time_rq);
	return READ(queue, prev_steal_time);
}

// The run queue of a task on this CPU, as it stands. Its address is 0 if the kernel does not tell.
static __always_inline struct steal_track steal_read(const struct task_struct *task, __u64 now)
{
	if (!kernel_counts_steal() || !bpf_core_field_exists(task->se.cfs_rq))
		return (struct steal_track){ 0 };
	const struct cfs_rq *own = READ(task, se.cfs_rq);
	const struct rq *queue = READ(own, rq);
	return (struct steal_track){ steal_total_ns(queue), READ(queue, clock), now,
				     address_of(queue) };
}

static __always_inline void steal_look(struct thread_track *track, const struct steal_track *seen)
{
	struct steal_track *steal = &track->steal;
	// It was running when we began, or its switch in was not seen.
	if (steal->queue != seen->queue) {
		*steal = *seen;
		return;
	}
	__u64 now = seen->looked_ns, clock = seen->clock, total_ns = seen->total_ns;
	__u64 stolen_ns = total_ns - steal->total_ns, ran_ns = now - track->switched_in_ns;
	if (clock == steal->clock && !stolen_ns)
		return;
	__u64 span_ns = now - steal->looked_ns;
	steal->clock = clock;
	steal->looked_ns = now;
	if (stolen_ns < LEAST_STEAL_NS)
		return;
	steal->total_ns = total_ns;
	// A total that grows only at ticks may hold time from before the thread ran.
	stolen_ns = stolen_ns < ran_ns ? stolen_ns : ran_ns;
	struct steal_event event = { now, span_ns > stolen_ns ? span_ns : stolen_ns, stolen_ns,
				     track->pid, track->tid };
	if (bpf_ringbuf_output(&stall_ring, &event, sizeof(event), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&stalls_lost, 1);
}

static __always_inline void steal_switch_out(struct thread_track *track,
					     const struct steal_track *seen)
{
	if (track->steal.total_ns != seen->total_ns)
		steal_look(track, seen);
	track->steal.queue = 0;
}

// A GC thread may run for seconds without a switch. The tick is such a timer.
SEC("raw_tp")
int on_timer(void *context)
{
	struct task_struct *task = current_task();
	struct thread_track *track = current_track(task, HOLDUP_STEAL);
	if (!track)
		return 0;
	struct steal_track seen = steal_read(task, bpf_ktime_get_ns());
	steal_look(track, &seen);
	return 0;
}
