// What stacks.bpf.c shares with user space, and with the scheduler's program.
#pragma once

#include <linux/types.h>

// A switch that ends a long wait. A thread's memory can be read only once it runs, so the
// scheduler's program leaves the switch in `pending_switch`, a per-CPU array of one, instead of
// submitting it. A moment later stacks.bpf.c submits it with the stack.
struct stack_switch {
	__u64 time_ns; // 0 while the slot is empty.
	__u64 off_ns, ready_ns;
	__u32 pid, tid;
	__u32 waker_tid, previous_tid;
	__u32 previous_state;
	__u32 overwritten; // Counted by the scheduler's program if it finds the slot still full.
};
