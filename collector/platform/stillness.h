// Tells that no thread of a process has run, by its CPU clock: far cheaper than any file of /proc.
//
// A thread is charged when it leaves its CPU and at each tick, so a run that began within the last
// tick, 10 ms at most, shows only at the next call.
#pragma once

#include "nettrace/base/util.h"

// All zeros knows nothing yet.
struct stillness {
	uint64_t cpu_ns;
	unsigned misses, skips;
};

// True if the process has not run since the last call. False if it has, or if that is not known.
// Call it before reading whatever a later true is to vouch for.
bool stillness_holds(struct stillness *stillness, uint32_t pid);
