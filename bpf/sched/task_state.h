// Why a task is not running.
#pragma once

#include "bpf/kernel_events.h"
#include "bpf/kernel_types.h"

static __always_inline __u32 task_state(const struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return task->__state;
	return ((const struct task_struct___5_10 *)task)->state;
}

static __always_inline bool waits_for_storage(__u32 left_as)
{
	return left_as == LEFT_IO_WAIT || left_as == LEFT_UNINTERRUPTIBLE;
}

static __always_inline __u32 leaving_state(const struct task_struct *task, bool preempted)
{
	__u32 state = task_state(task);
	if (preempted || !state)
		return LEFT_RUNNABLE;
	if (state & TASK_DEAD)
		return LEFT_DEAD;
	if (state & (TASK_STOPPED_OR_TRACED | TASK_FROZEN))
		return LEFT_STOPPED;
	if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
		return BPF_CORE_READ_BITFIELD(task, in_iowait) ? LEFT_IO_WAIT
							       : LEFT_UNINTERRUPTIBLE;
	// The freezer of cgroup v2 puts a task to an ordinary sleep.
	return BPF_CORE_READ_BITFIELD(task, frozen) ? LEFT_STOPPED : LEFT_SLEEPING;
}
