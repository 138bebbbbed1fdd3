// What kernel.bpf.c shares with user space.
#pragma once

#include <linux/types.h>

#include "bpf/watch_table.h"

#define TASK_NAME_SIZE 16

// Fixed before the programs are loaded.
struct kernel_settings {
	// Which new processes become targets.
	__u8 take_all, take_descendants;
	__u32 launched_pid; // Becomes one at its exec.
	__u32 own_pid;
	__u32 cgroup_hierarchy;
	__u8 take_cgroup;
	char name[TASK_NAME_SIZE]; // Empty for none.

	__u32 new_marks; // Without MARK_SCHEDULING, only .NET processes get that.
	__u8 scheduling, long_waits;
	__u8 all_faults; // As in a watch, for a process that has none.
	__u32 max_tracks;
	__u64 min_wait_ns; // From which every wait gets its stack.
};

struct preempt_count_place {
	__s64 offset; // From the run queue of its CPU; 0 if unknown.
	__u8 wide;
};

// The life cycle, in a BPF ring.

enum life_kind {
	LIFE_FORK,
	LIFE_EXEC, // The old image is gone, and the new one is about to be mapped.
	LIFE_DETAILS, // A process's cgroup and perhaps its arguments, after an exec or a move.
	LIFE_ENTER, // It was moved into the cgroup that is recorded.
	LIFE_LEAVE,
	LIFE_THREAD_START,
	LIFE_THREAD_NAME,
	LIFE_THREAD_EXIT,
	LIFE_PROCESS_EXIT, // Of its last thread.
	LIFE_BYSTANDER_THREAD_EXIT,
	LIFE_BYSTANDER_EXIT,
	LIFE_CGROUP_LIMIT,
};

struct life_event {
	__u64 time_ns;
	__u32 kind, pid, tid;
	__u32 local_tid, parent_pid;
	__u32 arguments_size;
	union {
		char name[TASK_NAME_SIZE];
		struct {
			__u64 id;
			__u32 quota_us, period_us;
		} limit;
		struct {
			__u32 status; // As wait() gives it.
			__u32 oom_victim;
		} exit;
	};
	__u64 start_ns; // Of the process.
};

#define CGROUP_NAME_SIZE 256
#define CGROUP_NAMES_SIZE 512
#define SHORT_ARGUMENTS_SIZE 256
#define LONG_ARGUMENTS_SIZE 4096

// LIFE_DETAILS and LIFE_CGROUP_LIMIT.
struct life_details {
	struct life_event event;
	__u32 cgroup_size;
	// The names of the cgroup and then of its ancestors, each ending in a NUL.
	char cgroup[CGROUP_NAMES_SIZE + CGROUP_NAME_SIZE];
	char arguments[];
};

// Scheduling. Each CPU has a ring of slots in a mapped array, which only it writes, with interrupts
// off. That needs no lock and no helper call, and never wakes the reader.

enum slot_kind {
	SLOT_TARGET_SWITCH,
	SLOT_OTHER_SWITCH,
	SLOT_THROTTLE,
	SLOT_SUSPEND_SIGNAL,
	SLOT_TOTALS,
	SLOT_BYSTANDER_PROCESS,
	SLOT_BYSTANDER_THREAD,
};

// The values of enum thread_state.
enum left_as {
	LEFT_RUNNABLE,
	LEFT_SLEEPING,
	LEFT_UNINTERRUPTIBLE,
	LEFT_IO_WAIT,
	LEFT_STOPPED,
	LEFT_DEAD,
};

struct sched_slot {
	__u64 time_ns;
	__u32 pid, tid;
	__u32 kind, previous_state;
	union {
		struct {
			__u64 off_ns, ready_ns;
			__u32 waker_tid, previous_tid;
		} change;
		struct {
			__u64 ended_ago_ns, duration_ns, cgroup_id;
		} throttle;
		struct {
			__u64 blocked_ns, ready_ns, running_ns;
		} totals; // `previous_state` is the number of switches.
		struct {
			char name[TASK_NAME_SIZE];
			__u64 start_ns;
		} bystander;
	};
};

struct slot_range {
	__u32 first, count; // The count is a power of two.
};

// What is to be recorded of the switch in hand. The verifier would check all that follows once for
// each way to decide that, if it could see the values.
struct switch_plan {
	__u64 clock; // The scheduler's; 0 unless the next thread's process has a watch.
	__u8 keeping, next_kept, previous_watched;
};

// Each line of the cache has one writer, but for `waiting`.
struct cpu_state {
	__u64 head, lost;
	__u64 spent_ns; // By the programs.
	__u64 switched_ns; // The last switch that was recorded.
	struct switch_plan plan;
	__u32 dice, zero;
	__u32 timed_faults, other_faults;
	struct slot_range ring; // Fixed before the programs are attached.
	// The threads of targets that wait to run here: the sum of what this CPU counted, in the
	// first, and what the others did, atomically. One load reads both.
	union {
		__u32 waiting_parts[2];
		__u64 waiting;
	};
	__u64 tail __attribute__((aligned(64)));
};

// Waits for memory, in a BPF ring. The kinds are those of enum stall_kind.

enum memory_wait {
	WAIT_MINOR_FAULT,
	WAIT_MAJOR_FAULT,
	WAIT_RECLAIM,
	WAIT_COMPACTION,
	WAIT_KINDS,
};

struct stall_event {
	__u64 time_ns, span_ns;
	__u32 pid, tid;
	__u64 duration_ns[WAIT_KINDS];
	__u32 count[WAIT_KINDS];
};

// In the same ring, told apart by its size.
struct steal_event {
	__u64 time_ns, span_ns, duration_ns;
	__u32 pid, tid;
};
