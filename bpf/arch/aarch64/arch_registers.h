// What the programs need to know about arm64.
#pragma once

#include "bpf/current_task.h"

// The bits of the preempt count that mean a hard or soft interrupt or an NMI, before and after
// they moved.
#define INTERRUPT_MASK 0x00ff0100u
#define WIDE_INTERRUPT_MASK 0xff000100u
#define SYSCALL_YIELD 124
#define FAULT_BEGINS_SECTION "perf_event"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___entry {
	__u64 sp, pc;
	int syscallno;
};

struct thread_info___arm64 {
	__u64 preempt_count; // The count is the lower half.
};

struct vm_struct {
	unsigned long size;
	unsigned int nr_pages;
};

struct task_struct___arm64 {
	struct thread_info___arm64 thread_info;
	struct vm_struct *stack_vm_area;
};

#pragma clang attribute pop

#ifdef FOR_LINUX_5_10
// It depends on the size of a page and on KASAN. A stack's area has a guard page besides.
static __always_inline __u64 kernel_stack_size(const struct task_struct *task)
{
	const struct task_struct___arm64 *arm64 = (const void *)task;
	const struct task_struct___5_10 *old = (const void *)task;
	if (!bpf_core_field_exists(arm64->stack_vm_area))
		return bpf_core_field_exists(old->kasan_depth) ? 32 * 1024 : 16 * 1024;
	const struct vm_struct *area = READ(arm64, stack_vm_area);
	__u64 size = READ(area, size);
	return size - size / (READ(area, nr_pages) + 1);
}
#endif

static __always_inline const struct pt_regs___entry *user_registers(struct task_struct *task)
{
#ifdef FOR_LINUX_5_10
	// They lie at the top of the kernel's stack.
	return READ(task, stack) + kernel_stack_size(task) -
	       bpf_core_type_size(struct pt_regs___entry);
#else
	return (const void *)bpf_task_pt_regs(task);
#endif
}

static __always_inline __u64 user_ip(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return READ(registers, pc);
}

static __always_inline __u64 user_sp(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return READ(registers, sp);
}

static __always_inline bool in_system_call(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return READ(registers, syscallno) >= 0;
}

static __always_inline bool is_yielding(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return READ(registers, syscallno) == SYSCALL_YIELD;
}

// The preempt count is in the task here, so `context` and `offset` are not needed.
static __always_inline bool in_interrupt(struct task_struct *current, const void *context,
					 __s64 offset, bool wide)
{
	const struct task_struct___arm64 *arm64 = (const void *)current;
	return READ(arm64, thread_info.preempt_count) &
	       (wide ? WIDE_INTERRUPT_MASK : INTERRUPT_MASK);
}
