// What the programs that take stacks need to know of x86-64.
#pragma once

#include "arch_registers.h"
#include "bpf/stacks.h"

#define STACK_SP 7
#define RED_ZONE 128

// The order is part of the kernel's ABI.
struct user_frame {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

struct thread_struct___stacks {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___x86 {
	struct thread_struct___stacks thread;
} __attribute__((preserve_access_index));

// Stores the user registers of a task that is in the kernel in DWARF's order, and returns
// stack_flags.
static __always_inline __u16 read_user_registers(void *task, __u64 *out)
{
	enum {
		CODE_SEGMENT_32 = 0x23
	};
	struct user_frame frame;
	if (bpf_probe_read_kernel(&frame, sizeof(frame), user_registers(task)))
		return 0;
	out[0] = frame.ax;
	out[1] = frame.dx;
	out[2] = frame.cx;
	out[3] = frame.bx;
	out[4] = frame.si;
	out[5] = frame.di;
	out[6] = frame.bp;
	out[7] = frame.sp;
	out[8] = frame.r8;
	out[9] = frame.r9;
	out[10] = frame.r10;
	out[11] = frame.r11;
	out[12] = frame.r12;
	out[13] = frame.r13;
	out[14] = frame.r14;
	out[15] = frame.r15;
	out[16] = frame.ip;
	// io_uring's workers are threads of a process, but never run its code.
	if (!frame.ip)
		return 0;
	return (__u16)frame.cs == CODE_SEGMENT_32 ? STACK_USER | STACK_32_BIT : STACK_USER;
}

// glibc and musl both put what this points to right above a thread's stack.
static __always_inline __u64 thread_pointer(void *task)
{
	const struct task_struct___x86 *x86 = task;
	return READ(x86, thread.fsbase);
}

// The kernel saves the floating-point state at the top of an alternate signal stack, and below it
// a frame that points to that state. The state's size depends on the CPU, so we search.
#define SIGNAL_STATE_ALIGNMENT 64
#define SIGNAL_STATE_MAX_BYTES (12 * 1024)
#define SIGNAL_POINTER_BELOW_STATE 224
#define SIGNAL_SP_BELOW_STATE 288

// The stack pointer that the signal interrupted, or 0.
__noinline __u64 interrupted_sp(__u64 alternate_top)
{
	__u64 state = alternate_top & -SIGNAL_STATE_ALIGNMENT, value = 0;
	for (int i = 0; i < SIGNAL_STATE_MAX_BYTES / SIGNAL_STATE_ALIGNMENT; i++) {
		state -= SIGNAL_STATE_ALIGNMENT;
		bpf_probe_read_user(&value, 8, (void *)(state - SIGNAL_POINTER_BELOW_STATE));
		if (value == state) {
			bpf_probe_read_user(&value, 8, (void *)(state - SIGNAL_SP_BELOW_STATE));
			return value;
		}
	}
	return 0;
}
