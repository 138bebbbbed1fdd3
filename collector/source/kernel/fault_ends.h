// perf's events for the ends of page faults, which every process of the machine pays for while
// they are on. Where faults are timed only in pauses, they rest while others fault a lot.
#pragma once

#include "collector/source/kernel/bpf.h"

// All zeros but `programs` is a new one. For the thread that reads the switches.
struct fault_ends {
	struct kernel_programs *programs;
	struct ring_buffer *bell; // NULL if they never rest.
	bool resting;
	uint32_t timed, others; // The programs' counts.
	uint64_t counted_ns;
};

// Returns a descriptor that becomes readable when a pause needs them at once, or -1.
int fault_ends_let_rest(struct fault_ends *ends);
// Returns how long the next call may wait at most.
uint64_t fault_ends_tend(struct fault_ends *ends, uint64_t now_ns);
void fault_ends_deinit(struct fault_ends *ends);
