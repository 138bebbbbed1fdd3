// The lengths of one process's pauses, for percentiles within a bounded memory.
#pragma once

#include "collector/base/memory.h"

// All zeros is an empty one. It keeps each length until it is made to round them.
struct durations {
	ARRAY(uint64_t) exact;
	uint64_t *buckets; // NULL while they are exact.
	uint64_t count;
};

void durations_deinit(struct durations *durations);
void durations_add(struct durations *durations, uint64_t ns);
// Keeps only the last `limit`. Not for one that is rounded.
void durations_add_recent(struct durations *durations, uint64_t ns, size_t limit);
// From now on percentiles are within 0.4%, in a fixed memory. Does nothing unless that saves some.
void durations_round(struct durations *durations);
// By nearest rank; 0 of none.
uint64_t durations_percentile(struct durations *durations, unsigned percent);
