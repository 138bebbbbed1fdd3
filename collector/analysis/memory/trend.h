// A size over time, in bounded memory, and whether it keeps growing.
#pragma once

#include "collector/base/memory.h"

struct trend_point {
	uint64_t time_ns, bytes;
};

// All zeros is an empty one. Release `points` with array_deinit.
struct trend {
	ARRAY(struct trend_point) points;
	uint64_t least_gap_ns;
};

void trend_add(struct trend *trend, uint64_t time_ns, uint64_t bytes);

// It is judged by its floor, the least that it is from each moment on, so that what comes and goes
// does not count.
struct trend_verdict {
	uint64_t growth; // Of the floor.
	bool lasting; // It rose in several steps, and still did near the end.
};

struct trend_verdict trend_judge(const struct trend *trend, uint64_t end_ns);
