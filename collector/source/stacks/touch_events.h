// The perf events that run take_touch of bpf/stacks.bpf.c. The more the machine faults, the fewer
// faults run it, so that a storm of them pays for little more than perf's count. One thread only.
#pragma once

#include <linux/types.h>

#include "collector/platform/perf/group.h"

// Set the first three members, and zero the rest. It must not move once it is open.
struct touch_events {
	int program_fds[2]; // Only the first is for the caller to set.
	volatile __u64 *period; // The program's variables.
	const volatile __u64 *runs;

	struct perf_group *group; // The caller closes it.
	size_t level;
	uint64_t counted_runs, counted_ns, needed_ns;
};

struct error *touch_events_open(struct touch_events *events);
void touch_events_tend(struct touch_events *events, uint64_t now_ns); // Several times a second.
