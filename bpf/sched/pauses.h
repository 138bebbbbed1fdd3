// Whether a process is in a GC pause, as the runtime's own flag tells.
//
// The flag can be read only while one of the process's threads runs. So it is read whenever such a
// thread leaves its CPU, wakes another or faults: before that, there was nothing to record.
#pragma once

#include "bpf/thread_track.h"
#include "bpf/watches.h"

// A pause lasts until its threads have been woken, which is after the flag is cleared.
#define LINGER_NS (2 * MS)

// For a running thread of the process. Its page is touched too often to be swapped out.
static __always_inline bool pause_look(struct process_watch *watch)
{
	__u64 address = watch->flag_address, until_ns = watch->paused_until_ns;
	__u32 flag = 0;
	if (address)
		bpf_probe_read_user(&flag, sizeof(flag), (const void *)address);
	if (flag) {
		if (until_ns != IN_PAUSE)
			watch->paused_until_ns = IN_PAUSE;
		return true;
	}
	if (!until_ns)
		return false;
	__u64 now = bpf_ktime_get_ns();
	if (until_ns == IN_PAUSE)
		watch->paused_until_ns = now + LINGER_NS;
	else if (now > until_ns)
		watch->paused_until_ns = 0;
	return now <= until_ns;
}

// A pause's first event comes before the flag is set, and wakes the thread of its session, which
// may then take the CPU from the thread that is to set the flag.
static __always_inline void pause_expect_if_session(struct process_watch *watch,
						    const struct task_struct *woken)
{
	__u64 name;
	bpf_core_read(&name, sizeof(name), &woken->comm);
	if (name == *(const __u64 *)".NET Eve" && watch->flag_address)
		watch->paused_until_ns = bpf_ktime_get_ns() + LINGER_NS;
}
