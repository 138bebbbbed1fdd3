// What the programs that take stacks need to know of arm64.
#pragma once

#include "arch_registers.h"
#include "bpf/stacks.h"

#define STACK_SP 31
#define STACK_PC 32
#define RED_ZONE 0

struct thread_struct___stacks {
	struct {
		unsigned long tp_value;
	} __attribute__((preserve_access_index)) uw;
} __attribute__((preserve_access_index));

struct task_struct___thread {
	struct thread_struct___stacks thread;
} __attribute__((preserve_access_index));

// Stores the user registers of a task that is in the kernel in DWARF's order, and returns
// stack_flags. The kernel's ABI has the same order, and then the processor's state.
static __always_inline __u16 read_user_registers(void *task, __u64 *out)
{
	enum {
		STATE_32_BIT = 0x10
	};
	const __u64 *frame = (const void *)user_registers(task);
	__u64 state;
	// io_uring's workers are threads of a process, but never run its code.
	if (bpf_probe_read_kernel(out, STACK_REGISTERS * sizeof(*out), frame) || !out[STACK_PC])
		return 0;
	bpf_probe_read_kernel(&state, sizeof(state), frame + STACK_REGISTERS);
	return state & STATE_32_BIT ? STACK_USER | STACK_32_BIT : STACK_USER;
}

// glibc and musl both put what this points to above a thread's stack and its descriptor. The kernel
// notes it at clone() and at each switch, and only a first thread sets it by itself.
static __always_inline __u64 thread_pointer(void *task)
{
	const struct task_struct___thread *arm64 = task;
	return READ(arm64, thread.uw.tp_value);
}

// The kernel puts a frame record at the top of an alternate signal stack, and below it a frame that
// describes that stack. Wide vector registers make the frame larger, so we search.
#define SIGNAL_ALIGNMENT 16
#define SIGNAL_FRAME_LEAST_BYTES (16 + 4688)
#define SIGNAL_FRAME_MORE_BYTES (8 * 1024)
#define SIGNAL_STACK_IN_FRAME 144
#define SIGNAL_SP_IN_FRAME 560

// The stack pointer that the signal interrupted, or 0.
__noinline __u64 interrupted_sp(__u64 alternate_top)
{
	__u64 frame = (alternate_top & -SIGNAL_ALIGNMENT) - SIGNAL_FRAME_LEAST_BYTES, sp = 0;
	for (int i = 0; i < SIGNAL_FRAME_MORE_BYTES / SIGNAL_ALIGNMENT; i++) {
		struct {
			__u64 start, flags, size;
		} stack;
		bpf_probe_read_user(&stack, sizeof(stack), (void *)(frame + SIGNAL_STACK_IN_FRAME));
		if (stack.start + stack.size == alternate_top) {
			bpf_probe_read_user(&sp, sizeof(sp), (void *)(frame + SIGNAL_SP_IN_FRAME));
			break;
		}
		frame -= SIGNAL_ALIGNMENT;
	}
	return sp;
}
