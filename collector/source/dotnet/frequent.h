// Exceptions, contention and allocations, when the budget cannot pay for them all.
//
// A runtime walks a stack for each event, which in a storm costs several times the event, and a
// session has stacks for all of its events or for none. So the first time that less of a kind is
// wanted, it is taken out of the streams that had it, and from then on has sessions of its own:
//
//	DETAIL_FULL		one, with stacks
//	DETAIL_FEW_STACKS	one without, and now and then a short one with stacks
//	DETAIL_SAMPLED		a short one with stacks, and a short one without that stands for the
//rest
//
// Only events without stacks stand for others, since stacks slow a storm down.
#pragma once

#include "collector/clr/frequent_events.h"

struct runtime;

struct frequent_kind {
	// Under the source's lock.
	enum detail_level wanted;
	uint64_t period_ns;
	uint64_t due_ns; // 0 while nothing is.

	// The runtime's thread's.
	enum detail_level level;
	bool taken_out, failed;
	uint64_t claim; // Of its lasting session, or 0.
	bool stacks_next;
	uint64_t uncounted_ns, counted_until_ns; // The time that no event stands for yet.
};

// With the source's lock held.
uint64_t frequent_due_ns(const struct runtime *runtime);
// On the runtime's thread. It may take some tens of milliseconds.
void frequent_tend(struct runtime *runtime);
// On the runtime's thread, once its standing sessions have been stopped.
void frequent_reset(struct runtime *runtime);
