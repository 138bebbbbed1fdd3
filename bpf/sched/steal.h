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

static __always_inline const struct rq *run_queue_of(const struct task_struct *task)
{
	if (!kernel_counts_steal() || !bpf_core_field_exists(task->se.cfs_rq))
		return NULL;
	const struct cfs_rq *queue = READ(task, se.cfs_rq);
	return READ(queue, rq);
}

static __always_inline void steal_switch_in(struct thread_track *track,
					    const struct task_struct *task, __u64 now)
{
	const struct rq *queue = run_queue_of(task);
	if (queue)
		track->steal = (struct steal_track){ steal_total_ns(queue), READ(queue, clock), now,
						     (__u64)queue };
}

static __always_inline void steal_look(struct thread_track *track, const struct task_struct *task,
				       __u64 now)
{
	struct steal_track *steal = &track->steal;
	const struct rq *queue = run_queue_of(task);
	if (!queue)
		return;
	// It was running when we began, or its switch in was not seen.
	if (steal->queue != (__u64)queue)
		return steal_switch_in(track, task, now);
	__u64 clock = READ(queue, clock), total_ns = steal_total_ns(queue);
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
					     const struct task_struct *task, __u64 now)
{
	steal_look(track, task, now);
	track->steal.queue = 0;
}

// A GC thread may run for seconds without a switch. The tick is such a timer.
SEC("raw_tp")
int on_timer(void *context)
{
	struct task_struct *task = current_task();
	struct thread_track *track = current_track(task, HOLDUP_STEAL);
	if (track)
		steal_look(track, task, bpf_ktime_get_ns());
	return 0;
}
