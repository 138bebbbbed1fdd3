// What the programs of kernel.bpf.c have in common: settings, and what is kept for each thread.
#pragma once

#include "bpf/kernel_events.h"
#include "bpf/targets.h"

#define US 1000ull
#define MS (1000 * US)

// The verifier checks such a function once, and not at each call in each state, which is most of
// the time that loading takes. It must take kernel addresses as numbers, and expect NULL.
// Like every function that is not inlined, it must return a value.
#define VERIFIED_ONCE __noinline

const volatile struct kernel_settings settings;

struct throttle_track {
	__u64 counted_ns; // The run queue's total of throttled time when the watch began.
	__u64 watched_since_ns; // 0 unless it is being watched.
	__u64 from_ns, duration_ns; // What was found in this wait so far.
	__u64 group; // The address of the task_group whose quota ran out.
	bool held; // The queue was throttled when the watch began.
	bool woken;
};

struct stall_track {
	__u64 since_ns; // From when the present stall has not been counted yet.
	__u64 fault_ip, fault_sp; // Of the fault that is being served; else 0.
	__u32 nested; // WAIT_RECLAIM or WAIT_COMPACTION while in one; else 0.
	__u32 blocked_kind;
	__u64 first_ns, last_ns; // The bounds of what `sum` holds; 0 if it is empty.
	struct stall_event sum;
};

struct thread_track {
	__u32 pid, tid; // Kept for when the task has given them up.
	__u64 switched_in_ns, switched_out_ns, woken_ns, signalled_ns;
	__u32 waker_tid;
	__u32 waits_on; // The CPU that counts it as waiting, plus one; else 0.
	bool preempted;
	struct throttle_track throttle;
	struct stall_track stall;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread_track);
} thread_tracks SEC(".maps");

static __always_inline struct thread_track *track_find(struct task_struct *task)
{
	return bpf_task_storage_get(&thread_tracks, task, NULL, 0);
}

static __always_inline struct thread_track *track_get(const struct target_table *table,
						      struct task_struct *task, __u32 pid)
{
	struct thread_track *track =
		bpf_task_storage_get(&thread_tracks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (track && !track->tid) {
		track->pid = pid;
		track->tid = task_tid(table, task);
	}
	return track;
}

// As task_pid, and right to the task's very end.
static __always_inline __u32 lasting_pid(const struct target_table *table, struct task_struct *task)
{
	__u32 pid = task_pid(table, task);
	if (pid || !table->pid_level || !task->exit_state)
		return pid;
	const struct thread_track *track = track_find(task);
	return track ? track->pid : 0;
}

static __always_inline __u32 lasting_tid(const struct target_table *table, struct task_struct *task)
{
	__u32 tid = task_tid(table, task);
	if (tid || !table->pid_level || !task->exit_state)
		return tid;
	const struct thread_track *track = track_find(task);
	return track ? track->tid : 0;
}

// Bystanders that user space was told of, by the low bits of their tid. One that is pushed out is
// only named again.
#define NAMED_COUNT 8192

struct named_task {
	__u32 tid, name_hash;
	__u64 start_ns;
};

static struct named_task named_tasks[NAMED_COUNT];
