// The perf events that run take_touch of bpf/stacks.bpf.c. The more the machine faults, the fewer
// faults run it. Even counting a fault costs some 3% of one, and half of that remains while an
// event is merely disabled; so in a lasting storm the events are closed for most of the time.
// One thread only.
#pragma once

#include <linux/types.h>

#include "collector/platform/perf/group.h"

// Set the first four members, and zero the rest. It must not move once it is open.
struct touch_events {
	int program_fds[2]; // The same one twice.
	volatile __u64 *period; // The program's variables.
	const volatile __u64 *runs;
	bool may_rest; // That is in vain if other programs run at each fault.

	struct perf_group *group; // NULL while they rest.
	bool active, in_storm;
	size_t level;
	uint64_t counted_runs, counted_ns, needed_ns, calm_ns;
	int64_t rest_owed_ns;
};

struct error *touch_events_open(struct touch_events *events);
void touch_events_close(struct touch_events *events); // Accepts all zeros.
void touch_events_tend(struct touch_events *events, uint64_t now_ns); // Several times a second.
