// The runtime's events that can come in storms: the first subjects of enum detail_subject.
#pragma once

#include "collector/clr/events.h"

#define FREQUENT_KINDS (DETAIL_ALLOCATIONS + 1)
#define FIRST_VERSION_WITHOUT_STACKS 9 // Of .NET: a session can do without them.

// Of the short sessions that sample them. The first events of one are slow, since each thread has
// to get a buffer.
#define WARM_UP_NS (2 * NS_PER_MS)
#define STACKS_WINDOW_NS (4 * NS_PER_MS)
#define COUNTING_WINDOW_NS (20 * NS_PER_MS)

static const uint64_t frequent_keywords[FREQUENT_KINDS] = {
	[DETAIL_EXCEPTIONS] = KEYWORD_EXCEPTION,
	[DETAIL_CONTENTION] = KEYWORD_CONTENTION,
	[DETAIL_ALLOCATIONS] = KEYWORD_ALLOCATION_SAMPLING,
};

// What a RECORD_CLR is one more of: a throw, a wait or a sample. DETAIL_SUBJECTS if of none.
static inline enum detail_subject frequent_kind_of(const struct record *record)
{
	switch (record->schema->type.id) {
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
