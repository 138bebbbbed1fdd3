// Intervals of time, and arrays of things that begin with one, in order and without overlap.
#pragma once

#include "collector/base/memory.h"

struct interval {
	uint64_t start_ns, end_ns;
};

// The index of the first element that ends after a time, or the count.
#define timeline_find(array, time_ns) \
	bisect(at_, (array)->count, (array)->items[at_].when.end_ns > (time_ns))

// Visits the elements that overlap an interval.
#define timeline_for_each(item, array, interval)                                                 \
	for (__auto_type item =                                                                  \
		     (array)->count ? (array)->items + timeline_find(array, (interval).start_ns) \
				    : NULL;                                                      \
	     (item) && (item) < (array)->items + (array)->count &&                               \
	     (item)->when.start_ns < (interval).end_ns;                                          \
	     (item)++)

static inline uint64_t interval_length(struct interval interval)
{
	return sub_or_zero(interval.end_ns, interval.start_ns);
}

static inline struct interval interval_common(struct interval a, struct interval b)
{
	return (struct interval){ max_u64(a.start_ns, b.start_ns), min_u64(a.end_ns, b.end_ns) };
}
