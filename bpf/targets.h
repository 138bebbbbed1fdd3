// For BPF programs: a task's ids in the collector's PID namespace, and whether it is a target.
// Tasks must be typed pointers, as tp_btf arguments and bpf_get_current_task_btf() are.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/target_table.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct target_table));
} target_table SEC(".maps");

static __always_inline struct target_table *target_table_get(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&target_table, &zero);
}

struct pid_number {
	__u32 id;
	__u64 pid_namespace;
};

static __always_inline struct pid_number pid_number_at(const struct pid *pid, __u64 level)
{
	struct pid_number number; // Laid out as struct upid has always been.
	// Bounded for the verifier's sake; namespaces nest 32 deep.
	__u64 offset = bpf_core_field_offset(pid->numbers) + (level & 63) * sizeof(number);
	bpf_probe_read_kernel(&number, sizeof(number), (const char *)pid + offset);
	return number;
}

static __always_inline __u32 visible_id(const struct target_table *table, const struct pid *pid)
{
	if (!pid || pid->level < table->pid_level)
		return 0;
	struct pid_number number = pid_number_at(pid, table->pid_level);
	return number.pid_namespace == table->pid_namespace ? number.id : 0;
}

// These two give 0 for the idle task and for tasks outside the namespace. Within a namespace they
// also do so for the last moments of an exiting task, which has given up its ids.
static __always_inline __u32 task_pid(const struct target_table *table,
				      const struct task_struct *task)
{
	if (!table->pid_level)
		return task->tgid;
	return task->thread_pid ? visible_id(table, task->group_leader->thread_pid) : 0;
}

static __always_inline __u32 task_tid(const struct target_table *table,
				      const struct task_struct *task)
{
	return table->pid_level ? visible_id(table, task->thread_pid) : task->pid;
}

// The tid in the task's own namespace.
static __always_inline __u32 task_local_tid(const struct task_struct *task)
{
	const struct pid *pid = task->thread_pid;
	return pid_number_at(pid, pid->level).id;
}

// False unless the running task belongs to a target.
static __always_inline bool current_target(__u32 *pid, __u32 *tid)
{
	const struct target_table *table = target_table_get();
	const struct task_struct *task = bpf_get_current_task_btf();
	if (!table)
		return false;
	*pid = task_pid(table, task);
	if (!(marks_of(table, *pid) & MARK_TARGET))
		return false;
	*tid = task_tid(table, task);
	return true;
}
