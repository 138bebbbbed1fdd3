// What the programs need to know about x86-64.
#pragma once

#include "bpf/current_task.h"

// The bits of the preempt count that mean a hard or soft interrupt or an NMI. They moved when the
// count grew to 64 bits.
#define INTERRUPT_MASK 0x00ff0100u
#define WIDE_INTERRUPT_MASK 0xff000100u
#define SYSCALL_YIELD 24
#define FAULT_BEGINS_SECTION "raw_tp/page_fault_user"
#define KERNEL_STACK_SIZE (16 * 1024)

struct pt_regs___entry {
	unsigned long orig_ax, ip, sp;
} __attribute__((preserve_access_index));

static __always_inline const struct pt_regs___entry *user_registers(struct task_struct *task)
{
#ifdef FOR_LINUX_5_10
	// They lie at the top of the kernel's stack, which KASAN doubles.
	const struct task_struct___5_10 *old = (const void *)task;
	__u64 stack_size = KERNEL_STACK_SIZE << bpf_core_field_exists(old->kasan_depth);
	return READ(task, stack) + stack_size - bpf_core_type_size(struct pt_regs___entry);
#else
	return (const void *)bpf_task_pt_regs(task);
#endif
}

static __always_inline __u64 user_ip(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return READ(registers, ip);
}

static __always_inline __u64 user_sp(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return READ(registers, sp);
}

static __always_inline bool in_system_call(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return (long)READ(registers, orig_ax) >= 0;
}

static __always_inline bool is_yielding(struct task_struct *task)
{
	const struct pt_regs___entry *registers = user_registers(task);
	return READ(registers, orig_ax) == SYSCALL_YIELD;
}

// The preempt count is a per-CPU variable, which many kernels do not list by name. It lies
// `offset` bytes from this CPU's run queue. If that is unknown, an interrupt that comes during a
// system call is missed. `context` is the program's, which lies on the stack in use.
static __always_inline bool in_interrupt(struct task_struct *current, const void *context,
					 __s64 offset, bool wide)
{
	if (!offset || !bpf_core_field_exists(struct cfs_rq, rq))
		return !in_system_call(current);
	// Cheaper than the count: an interrupt of a system call would have a stack of its own.
	if (address_of(context) - address_of(READ(current, stack)) < KERNEL_STACK_SIZE &&
	    READ(current, mm) && in_system_call(current))
		return false;
	const struct cfs_rq *queue = READ(current, se.cfs_rq);
	const char *run_queue = (const char *)address_of(READ(queue, rq));
	__u32 count;
	bpf_probe_read_kernel(&count, sizeof(count), run_queue + offset);
	return count & (wide ? WIDE_INTERRUPT_MASK : INTERRUPT_MASK);
}
