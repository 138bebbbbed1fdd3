// Exceptions, contention and allocations, when the budget cannot pay for them all.
//
// A runtime walks a stack for each event, which in a storm costs several times the event, and a
// session has stacks for all of its events or for none. So the first time that less of a kind is
// wanted, it is taken out of the streams that had it, and from then on has sessions of its own:
//
//	DETAIL_FULL		one, with stacks
//	DETAIL_FEW_STACKS	one without, and now and then a short one with stacks
//	DETAIL_SAMPLED		a short one with stacks, and a short one without that stands for the
// rest
//
// Only events without stacks stand for others, since stacks slow a storm down.
#pragma once

#include "collector/clr/frequent_events.h"

struct runtime;

struct frequent_count {
	_Atomic uint64_t events, stacks, frames;
};

struct cpu_reading {
	uint64_t time_ns, cpu_ns;
};

struct frequent_kind {
	// Under the source's lock.
	enum detail_level wanted;
	uint64_t period_ns;
	uint64_t due_ns; // 0 while nothing is.
	double sampled_rate; // A second, in the last turn.

	// The runtime's thread's.
	_Atomic(enum detail_level) level;
	bool taken_out, failed;
	uint64_t claim; // Of its lasting session, or 0.
	uint64_t level_since_ns, window_ns;
	uint64_t accounted_until_ns; // Events stand for all the time before it.
	struct cpu_reading rested; // When the last turn ended.

	// The readers'. All that came so far, and what the window that counts has brought.
	struct frequent_count all, counted;
};

// With the source's lock held.
uint64_t frequent_due_ns(const struct runtime *runtime);
// On the runtime's thread. It may take some tenths of a second.
void frequent_tend(struct runtime *runtime);
// On the runtime's thread, once its standing sessions have been stopped.
void frequent_reset(struct runtime *runtime);
