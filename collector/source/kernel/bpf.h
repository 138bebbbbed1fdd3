// The loaded and attached programs of bpf/kernel.bpf.c, and their maps.
#pragma once

#include "bpf/kernel_events.h"
#include "collector/base/memory.h"
#include "collector/platform/perf/group.h"
#include "collector/record/config.h"

struct kernel_bpf;
struct bpf_object;
struct btf;

struct kernel_programs {
	struct bpf_object *object;
	struct btf *types; // The kernel's, for loading further programs.
	struct target_table *table;
	struct own_namespace own_namespace;
	volatile __u64 *cgroup_id; // Of the cgroup that is recorded.
	int life_ring_fd;
	const volatile __u64 *life_lost;

	// The rest is for scheduling only.
	struct cpu_state *cpus; // For each possible CPU.
	const struct sched_slot *slots;
	const volatile __u64 *untracked;
	int stall_ring_fd;
	uint32_t stall_ring_size;
	const volatile __u64 *stalls_lost;
	volatile bool *hand_over_switches;
	struct perf_group *fault_ends; // NULL if faults cannot be timed.
	struct perf_group *fault_starts; // NULL also where a tracepoint tells of those.
	int bell_ring_fd;
	volatile bool *fault_ends_rest;
	struct process_watch *watches;
	bool can_thin, reads_user_memory;

	struct kernel_bpf *skeleton;
	int fault_program_fds[2], fault_start_fd;
	ARRAY(int) link_fds;
};

// What a target is marked with at first.
uint32_t kernel_new_marks(const struct recording_config *config);
static inline bool kernel_wants_scheduling(const struct recording_config *config)
{
	return config->sched || config->thread_time;
}

// No process is marked yet.
struct error *kernel_programs_start(const struct recording_config *config, uint32_t launched_pid,
				    struct kernel_programs **out);
void kernel_programs_forget_types(struct kernel_programs *programs); // Accepts NULL.
// Accepts NULL. It may wait for the kernel for tens of milliseconds.
void kernel_programs_destroy(struct kernel_programs *programs);
