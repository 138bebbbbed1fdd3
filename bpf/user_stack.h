// Whether a task has a user stack, and where that ends.
#pragma once

#include "arch_stacks.h"

#define TASK_EXITING 0x4 // PF_EXITING
#define MAX_STACK_DEPTH (64 * 1024 * 1024)
#define ABOVE_INITIAL_SP 128 // A dynamic loader may drop its own arguments.
// For a coroutine or the like, whose stack's top we cannot know.
#define UNKNOWN_STACK_BYTES (32 * 1024)

struct mm_struct___stacks {
	unsigned long start_code, start_stack;
} __attribute__((preserve_access_index));

struct task_struct___stacks {
	unsigned int flags;
	unsigned int in_execve : 1;
	struct mm_struct___stacks *mm;
	unsigned long sas_ss_sp, sas_ss_size;
} __attribute__((preserve_access_index));

// There is none in a kernel thread, in exit, and in the middle of exec.
static __always_inline bool has_user_stack(struct task_struct___stacks *task)
{
	struct mm_struct___stacks *mm = READ(task, mm);
	return mm && READ(mm, start_code) && !(READ(task, flags) & TASK_EXITING);
}

static __always_inline __u64 stack_top(struct task_struct___stacks *task, __u64 initial_sp,
				       __u64 sp)
{
	if (initial_sp + ABOVE_INITIAL_SP - sp < MAX_STACK_DEPTH)
		return initial_sp + ABOVE_INITIAL_SP;
	__u64 top = thread_pointer(task);
	return top - sp < MAX_STACK_DEPTH ? top : sp + UNKNOWN_STACK_BYTES;
}
