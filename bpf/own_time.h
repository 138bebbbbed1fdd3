// The programs time themselves. The kernel's own statistics would slow every other program too.
#pragma once

#include "bpf/kernel_events.h"
#include "bpf/kernel_types.h"

// Reading the clock takes as long as most runs, so only one in so many is timed.
#define TIMED_ONE_IN 64

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline struct cpu_state *state_of(__u32 cpu)
{
	return bpf_map_lookup_elem(&cpu_states, &cpu);
}

// Returns 0 for a run that is not timed. The steps are irrational, to keep step with no pattern.
// The verifier cannot see that zero, and so checks the program once for both cases.
static __always_inline __u64 own_time_begin(struct cpu_state *state)
{
	state->dice += 0x9e3779b9u;
	return state->dice < ~0u / TIMED_ONE_IN ? bpf_ktime_get_ns() : state->zero;
}

// A run takes microseconds. Any more was taken by a hypervisor, and must not count many times.
static __always_inline void own_time_end(struct cpu_state *state, __u64 begun_ns)
{
	if (!begun_ns)
		return;
	__u64 ns = bpf_ktime_get_ns() - begun_ns;
	state->spent_ns += ns < 20000 ? ns * TIMED_ONE_IN : ns;
}
