// The runtime's events that can come in storms: the first subjects of enum detail_subject.
#pragma once

#include "collector/clr/events.h"

#define FREQUENT_KINDS (DETAIL_ALLOCATIONS + 1)
#define FIRST_VERSION_WITHOUT_STACKS 9 // Of .NET: a session can do without them.

// Before it, the end of any session also ends the counters of all others.
#define FIRST_VERSION_TO_THIN 8
#define STACKS_WINDOW_NS (4 * NS_PER_MS) // For which stacks are taken now and then.

static const uint64_t frequent_keywords[FREQUENT_KINDS] = {
	[DETAIL_EXCEPTIONS] = KEYWORD_EXCEPTION,
	[DETAIL_CONTENTION] = KEYWORD_CONTENTION,
	[DETAIL_ALLOCATIONS] = KEYWORD_ALLOCATION_SAMPLING,
};

// What sending one throw, wait or sample takes in the runtime, by `make bench BENCH=prices`.
static inline double frequent_price_ns(enum detail_subject subject, double frames)
{
	static const double plain_ns[FREQUENT_KINDS] = { 2500, 1500, 1200 };
	static const double frame_ns[FREQUENT_KINDS] = { 900, 300, 300 };
	return plain_ns[subject] + frames * frame_ns[subject];
}

// What an event of the runtime's is one more of. DETAIL_SUBJECTS if of none.
static inline enum detail_subject frequent_kind_of(const struct schema *schema)
{
	switch (schema->kind == RECORD_CLR ? schema->type.id : 0) {
	case CLR_EXCEPTION_THROWN:
		return DETAIL_EXCEPTIONS;
	case CLR_CONTENTION_START:
		return DETAIL_CONTENTION;
	case CLR_ALLOCATION_TICK:
	case CLR_ALLOCATION_SAMPLED:
		return DETAIL_ALLOCATIONS;
	default:
		return DETAIL_SUBJECTS;
	}
}
