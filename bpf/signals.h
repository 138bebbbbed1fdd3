// A runtime that suspends its threads signals exactly those that are not at a safe point, again
// and again until they are. Nothing else tells a late thread from one that runs native code.
#pragma once

#include "bpf/scheduling.h"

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
	struct here here = { .cpu = bpf_get_smp_processor_id() };
	struct thread_track *track = woken_track(&here, task);
	here.state = state_of(here.cpu);
	if (!track || !here.state)
		return 0;
	here.now = bpf_ktime_get_ns();
	// After a switch it may be the first signal of another suspension.
	if (here.now - track->signalled_ns < SIGNAL_INTERVAL_NS &&
	    track->switched_out_ns < track->signalled_ns)
		return 0;
	track->signalled_ns = here.now;
	if (slot_reserve(&here, SLOT_SUSPEND_SIGNAL, track->pid, track->tid))
		slot_submit(&here);
	return 0;
}
