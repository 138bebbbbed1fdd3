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

#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define STACK_REGISTERS 33
#else
#define STACK_REGISTERS 17
#endif
#define STACK_KERNEL_FRAMES 127
#define STACK_INNER_BYTES (64 * 1024)
#define STACK_OUTER_BYTES (96 * 1024)

enum stack_flag {
	STACK_SWITCH = 1 << 0, // Else `event` has only the time and the ids.
	STACK_USER = 1 << 1, // The thread has a user stack, and the registers are valid.
	STACK_32_BIT = 1 << 2,
	STACK_FAULT = 1 << 3,
	STACK_MAJOR_FAULT = 1 << 4, // With STACK_FAULT.
	STACK_TRACEPOINT = 1 << 5, // Without kernel frames: perf records those with the event.
	STACK_TOUCH = 1 << 6, // Without kernel frames.
};

// Followed by the kernel's frames, then the bytes of each region.
struct stack_event {
	struct stack_switch event;
	__u64 registers[STACK_REGISTERS];
	__u64 initial_sp;
	__u64 region_start[2];
	__u32 region_size[2];
	__u32 kernel_frame_count;
	__u16 cpu, flags;
	__u64 count; // Of the faults or samples that it stands for; 0 is 1.
	__u64 address; // Of a touch.
};
