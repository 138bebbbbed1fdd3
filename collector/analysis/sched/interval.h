// Intervals of time, and arrays of things that begin with one, in order and without overlap.
#pragma once

#include "nettrace/base/util.h"

struct interval {
	uint64_t start_ns, end_ns;
};

// The index of the first element that ends after a time, or the count.
static inline size_t intervals_find(const void *items, size_t count, size_t item_size,
				    uint64_t time_ns)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct interval *when =
			(const void *)((const char *)items + middle * item_size);
		if (when->end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

#define timeline_find(array, time_ns) \
	intervals_find((array)->items, (array)->count, sizeof(*(array)->items), time_ns)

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
