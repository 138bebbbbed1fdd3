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
// The same, for one that takes a pointer. Old kernels allow that only if they check each call.
#ifdef FOR_LINUX_5_10
#define VERIFIED_ONCE_IF_ABLE static __noinline
#else
#define VERIFIED_ONCE_IF_ABLE VERIFIED_ONCE
#endif

// A variable that the collector uses. Among the static ones, its place would depend on the build.
#define SHARED SEC(".data") = { 0 }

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

// As of the last look at the run queue.
struct steal_track {
	__u64 total_ns, clock, looked_ns;
	__u64 queue; // Its address; 0 while the thread is not known to run.
};

// The scheduler's totals at the last switch in that was recorded.
struct totals_track {
	__u64 running_ns, delay_ns;
	__u32 runs; // 0 if unknown.
};

struct thread_track {
	__u32 pid, tid; // Kept for when the task has given them up.
	__u64 switched_in_ns, switched_out_ns, woken_ns, signalled_ns;
	__u32 waker_tid;
	// How often it had run when it was last seen to run, and to leave. Only under a watch.
	__u32 seen_runs, left_runs;
	bool preempted, left_for_storage;
	// A CPU that counts it as waiting, plus one; else 0. Apart, since a waker may set the first
	// while the thread's own CPU sets the second.
	__u32 woken_on, preempted_on;
	struct throttle_track throttle;
	struct stall_track stall;
	struct steal_track steal;
	struct totals_track totals;
};

// By the task's address. All entries exist from the start: the programs run under the locks of the
// scheduler, and an allocation may wake kswapd, which takes those again.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u64);
	__type(value, struct thread_track);
} thread_tracks SEC(".maps");

// Looking into a hash takes a twentieth of a switch's cost, and an array next to nothing. So a
// thread's track is here instead, unless another had its seat first.
#define SEAT_BITS 11

struct seat {
	__u64 task;
	struct thread_track track;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << SEAT_BITS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct seat));
} seats SEC(".maps");

// Decides between CPUs that want the same seat, since old kernels have no atomic exchange.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1 << SEAT_BITS);
	__type(key, __u32);
	__type(value, __u64);
} seat_claims SEC(".maps");

static struct thread_track empty_track;
static __u32 track_count;
__u64 untracked SHARED; // How often a target's thread could not get a track.

static __always_inline __u32 seat_number(__u64 task)
{
	return task * 0x9e3779b97f4a7c15ull >> (64 - SEAT_BITS);
}

static __always_inline struct thread_track *track_find(const struct task_struct *task)
{
	__u64 key = address_of(task);
	__u32 number = seat_number(key);
	struct seat *seat = bpf_map_lookup_elem(&seats, &number);
	if (seat && seat->task == key)
		return &seat->track;
	return bpf_map_lookup_elem(&thread_tracks, &key);
}

VERIFIED_ONCE int track_add(__u64 task)
{
	__u32 number = seat_number(task);
	struct seat *seat = bpf_map_lookup_elem(&seats, &number);
	// In a full table the kernel would search the free lists of all possible CPUs each time.
	if (!seat || track_count >= settings.max_tracks)
		return 0;
	bool added = !bpf_map_update_elem(&seat_claims, &number, &task, BPF_NOEXIST);
	const __u64 *claim = bpf_map_lookup_elem(&seat_claims, &number);
	if (claim && *claim == task)
		seat->task = task;
	else
		added = !bpf_map_update_elem(&thread_tracks, &task, &empty_track, BPF_NOEXIST);
	if (added)
		__sync_fetch_and_add(&track_count, 1);
	return 0;
}

// Nothing may hold the track any longer, for it goes to another thread at once.
VERIFIED_ONCE int track_remove(__u64 task)
{
	__u32 number = seat_number(task);
	struct seat *seat = bpf_map_lookup_elem(&seats, &number);
	if (seat && seat->task == task) {
		*seat = (struct seat){ 0 };
		if (!bpf_map_delete_elem(&seat_claims, &number))
			__sync_fetch_and_add(&track_count, -1);
	}
	if (bpf_map_lookup_elem(&thread_tracks, &task) &&
	    !bpf_map_delete_elem(&thread_tracks, &task))
		__sync_fetch_and_add(&track_count, -1);
	return 0;
}

static __always_inline struct thread_track *track_try(const struct task_struct *task, __u32 pid)
{
	struct thread_track *track = track_find(task);
	if (!track) {
		track_add(address_of(task));
		track = track_find(task);
	}
	if (track && !track->tid) {
		track->pid = pid;
		track->tid = task_tid(task);
	}
	return track;
}

// For a target's thread. A failure loses data, and so is counted.
static __always_inline struct thread_track *track_get(const struct task_struct *task, __u32 pid)
{
	struct thread_track *track = track_try(task, pid);
	if (!track)
		__sync_fetch_and_add(&untracked, 1);
	return track;
}

// As task_pid, but also for an exiting task that has given up its ids.
static __always_inline __u32 lasting_pid(const struct task_struct *task)
{
	__u32 pid = task_pid(task);
	if (pid || !own_namespace.level || !READ(task, exit_state))
		return pid;
	const struct thread_track *track = track_find(task);
	return track ? *(const volatile __u32 *)&track->pid : 0;
}

static __always_inline __u32 lasting_tid(const struct task_struct *task)
{
	__u32 tid = task_tid(task);
	if (tid || !own_namespace.level || !READ(task, exit_state))
		return tid;
	const struct thread_track *track = track_find(task);
	// Volatile, or the compiler may make one load of this and the task's, which the verifier
	// refuses.
	return track ? *(const volatile __u32 *)&track->tid : 0;
}

// Bystanders that user space was told of, by the low bits of their tid. One that is pushed out is
// only named again.
#define NAMED_COUNT 8192

struct named_task {
	__u32 tid, name_hash;
	__u64 start_ns;
};

static struct named_task named_tasks[NAMED_COUNT];
