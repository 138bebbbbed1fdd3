// Programs that decide which processes are targets, and report their life cycle.
#pragma once

#include "bpf/life_events.h"
#include "bpf/sched/thinning.h"

#include <bpf/bpf_tracing.h>

// It changes when the cgroup is removed and made again.
__u64 recorded_cgroup_id SHARED;
bool can_thin SHARED;

// Run once by the collector itself.
SEC("raw_tp")
int learn_namespace(void *context)
{
	const struct task_struct *self = current_task();
	const struct pid *pid = READ(self, thread_pid);
	own_namespace.level = READ(pid, level);
	own_namespace.address = pid_number_at(pid, own_namespace.level).pid_namespace;
	can_thin = kernel_can_thin();
	return 0;
}

static __always_inline void describe(struct life_event *event, const struct task_struct *task,
				     __u32 kind)
{
	*event = (struct life_event){
		.time_ns = bpf_ktime_get_ns(),
		.kind = kind,
		.pid = task_pid(task),
		.tid = task_tid(task),
		.local_tid = task_local_tid(task),
		.parent_pid = task_pid(task->real_parent),
		.start_ns = task->group_leader->start_time,
	};
}

static __noinline int report(const struct task_struct *task, __u32 kind, const char *name)
{
	struct life_event *event = life_reserve(sizeof(*event));
	if (!event)
		return 0;
	describe(event, task, kind);
	bpf_probe_read_kernel_str(event->name, sizeof(event->name), name);
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	return 0;
}

// As cgroup_of_process chooses.
static __always_inline const struct cgroup *shown_cgroup(const struct task_struct *task)
{
	const struct css_set *set = BPF_CORE_READ(task, cgroups);
	const struct cgroup *cpu = NULL;
	if (bpf_core_enum_value_exists(enum cgroup_subsys_id, cpu_cgrp_id)) {
		const struct cgroup_subsys_state *state;
		__u64 index = bpf_core_enum_value(enum cgroup_subsys_id, cpu_cgrp_id);
		bpf_probe_read_kernel(&state, sizeof(state), &set->subsys[0] + index);
		cpu = BPF_CORE_READ(state, cgroup);
	}
	if (BPF_CORE_READ(cpu, root, hierarchy_id) && BPF_CORE_READ(cpu, level))
		return cpu;
	return BPF_CORE_READ(set, dfl_cgrp);
}

// `room` is a constant. Arguments can be read only from the running task.
static __always_inline void report_details(const struct task_struct *task, __u64 room)
{
	struct life_details *details = life_reserve(sizeof(*details) + room);
	if (!details)
		return;
	describe(&details->event, task, LIFE_DETAILS);
	put_cgroup_names(details, (__u64)shown_cgroup(task));
	__u64 size = task->mm->arg_end - task->mm->arg_start;
	if (size > room)
		size = room;
	if (room && !bpf_probe_read_user(details->arguments, size, (void *)task->mm->arg_start))
		details->event.arguments_size = size;
	// The files of a new program must be opened while it lives, so this alone wakes the reader.
	bpf_ringbuf_submit(details, room ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __noinline bool within_recorded_cgroup(const struct cgroup *cgroup)
{
	for (int i = 0; i < 2 * MAX_CGROUP_DEPTH && cgroup; i++) {
		if (BPF_CORE_READ(cgroup, kn, id) == recorded_cgroup_id)
			return true;
		cgroup = cgroup_parent(cgroup);
	}
	return false;
}

static __always_inline bool takes_child(const struct task_struct *child, bool parent_is_target)
{
	if (settings.take_all || (settings.take_descendants && parent_is_target))
		return true;
	if (!settings.take_cgroup)
		return false;
	// Only in the unified hierarchy can a child be born into another cgroup than its parent's.
	if (settings.cgroup_hierarchy)
		return parent_is_target;
	return within_recorded_cgroup(BPF_CORE_READ(child, cgroups, dfl_cgrp));
}

SEC("tp_btf/task_newtask")
int BPF_PROG(on_new_task, struct task_struct *task)
{
	// In case the last switch of an earlier task at this address was not seen.
	if (settings.scheduling)
		track_remove(address_of(task));
	struct target_table *table = target_table_get();
	__u32 pid = table ? task_pid(task) : 0;
	if (!pid)
		return 0;
	if (task->pid != task->tgid) {
		if (marks_of(table, pid))
			report(task, LIFE_THREAD_START, task->comm);
		return 0;
	}
	const struct task_struct *parent = current_task();
	bool parent_is_target = marks_of(table, task_pid(parent));
	bool taken = takes_child(task, parent_is_target);
	marks_set(table, pid, taken ? settings.new_marks : 0);
	if (!taken)
		return 0;
	report(task, LIFE_FORK, task->comm);
	if (!parent_is_target || BPF_CORE_READ(task, cgroups) != BPF_CORE_READ(parent, cgroups))
		report_details(task, 0);
	return 0;
}

static __always_inline bool has_wanted_name(const char *name)
{
	for (int i = 0; i < TASK_NAME_SIZE - 1; i++) {
		if (name[i] != settings.name[i])
			return false;
		if (!name[i])
			return i > 0;
	}
	return true;
}

// An exec renames its task before it maps anything, so the mappings come after this in time.
SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *new_name)
{
	struct target_table *table = target_table_get();
	__u32 pid = table ? task_pid(task) : 0;
	if (!pid)
		return 0;
	char name[TASK_NAME_SIZE] = { 0 };
	bpf_probe_read_kernel_str(name, sizeof(name), new_name);
	__u32 marks = marks_of(table, pid);
	if (!BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) {
		if (!marks)
			return 0;
		if (name[0] == '.' && name[1] == 'N' && name[2] == 'E' && name[3] == 'T')
			marks_add_scheduling(table, pid);
		report(task, LIFE_THREAD_NAME, name);
		return 0;
	}
	bool launched =
		pid == settings.launched_pid && task_pid(task->real_parent) == settings.own_pid;
	if (!marks && !launched && !has_wanted_name(name))
		return 0;
	struct thread_track *track = track_find(task);
	if (track)
		track->tid = pid; // Whichever thread runs exec becomes the first.
	marks_set(table, pid, settings.new_marks);
	report(task, LIFE_EXEC, name);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	const struct target_table *table = target_table_get();
	if (!table || !marks_of(table, task_pid(task)))
		return 0;
	if (task->mm->arg_end - task->mm->arg_start <= SHORT_ARGUMENTS_SIZE)
		report_details(task, SHORT_ARGUMENTS_SIZE);
	else
		report_details(task, LONG_ARGUMENTS_SIZE);
	return 0;
}

static __always_inline void report_exit(const struct task_struct *task)
{
	struct life_event *event = life_reserve(sizeof(*event));
	if (!event)
		return;
	describe(event, task, LIFE_PROCESS_EXIT);
	event->exit.status = task->signal->group_exit_code ?: task->exit_code;
	event->exit.oom_victim = BPF_CORE_READ(task, signal, oom_mm) != NULL;
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	const struct target_table *table = target_table_get();
	__u32 pid = table ? task_pid(task) : 0;
	if (!pid)
		return 0;
	if (settings.scheduling && own_namespace.level)
		track_try(task, pid);
	bool last = !task->signal->live.counter;
	__u32 named = last ? pid : task_tid(task);
	__u32 marks = marks_of(table, pid);
	if (marks && last)
		report_exit(task);
	else if (marks)
		report(task, LIFE_THREAD_EXIT, task->comm);
	else if (named_tasks[named % NAMED_COUNT].tid == named)
		report(task, last ? LIFE_BYSTANDER_EXIT : LIFE_BYSTANDER_THREAD_EXIT, task->comm);
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_cgroup_move, struct cgroup *cgroup, const char *path, struct task_struct *task)
{
	struct target_table *table = target_table_get();
	__u32 pid = table ? task_pid(task) : 0;
	if (!pid || task->pid != task->tgid)
		return 0;
	bool was_target = marks_of(table, pid), is_target = was_target;
	if (settings.take_cgroup && !settings.take_all &&
	    cgroup->root->hierarchy_id == settings.cgroup_hierarchy)
		is_target = within_recorded_cgroup(BPF_CORE_READ(cgroup, self.cgroup));
	if (is_target != was_target) {
		marks_set(table, pid, is_target ? settings.new_marks : 0);
		report(task, is_target ? LIFE_ENTER : LIFE_LEAVE, task->comm);
	}
	if (is_target)
		report_details(task, 0);
	return 0;
}
