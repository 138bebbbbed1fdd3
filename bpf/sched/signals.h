// A runtime that suspends its threads signals exactly those that are not at a safe point, again
// and again until they are. Nothing else tells a late thread from one that runs native code.
#pragma once

#include "bpf/sched/scheduling.h"

// The runtime uses SIGRTMIN.
#define SIGRTMIN_OF_GLIBC 34
#define SIGRTMIN_OF_MUSL 35
// It may repeat a signal every few microseconds.
#define SIGNAL_INTERVAL_NS MS

// Runs with interrupts off, under the lock of the process's signal handlers.
SEC("tp_btf/signal_generate")
int BPF_PROG(on_signal, int number, void *info, struct task_struct *task, int to_process)
{
	const struct task_struct *sender = current_task();
	if ((number != SIGRTMIN_OF_GLIBC && number != SIGRTMIN_OF_MUSL) || to_process ||
	    READ(sender, tgid) != task->tgid || task->exit_state)
		return 0;
	struct here here;
	__u32 pid = here_init(&here) ? task_pid(task) : 0;
	__u32 marks = pid ? marks_of(here.table, pid) : 0;
	if (!(marks & MARK_SCHEDULING))
		return 0;
	struct process_watch *watch = watch_of(pid, marks);
	if (watch && !pause_look(watch) && watch->thinned)
		return 0;
	struct thread_track *track = track_get(task, pid);
	if (!track)
		return 0;
	here.now = bpf_ktime_get_ns();
	// After a switch it may be the first signal of another suspension.
	if (here.now - track->signalled_ns < SIGNAL_INTERVAL_NS &&
	    track->switched_out_ns < track->signalled_ns)
		return 0;
	track->signalled_ns = here.now;
	if (watch)
		adopt_preempted(&here, track, task);
	if (slot_reserve(&here, SLOT_SUSPEND_SIGNAL, track->pid, track->tid))
		slot_submit(&here);
	return 0;
}
