// What recording one subject of one process costs at each step down, in cores.
#pragma once

#include "collector/record/builtin.h"

#define STEP_COUNT 3 // Full detail is the first.

// Rates are of a second.
struct demand {
	double rate; // Of throws, waits, switches or samples, recorded or not.
	double frames; // In the stack that a runtime walks for each; 0 if it walks none.
	double paused_rate; // Of the switches that are kept outside full detail.
	unsigned steps; // A bit for each step below full detail that can be taken.
	unsigned step;
};

// All of it: the collector's share, the kernel's and the target's. `period_ns` is that of the short
// sessions of frequent.h.
double cost_at(enum detail_subject subject, const struct demand *demand, unsigned step,
	       uint64_t period_ns);
// The target's share alone, at the present step. The others are measured.
double cost_in_target(enum detail_subject subject, const struct demand *demand, uint64_t period_ns);

uint32_t sample_stride_at(unsigned step);
