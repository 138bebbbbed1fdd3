// The last few times at which something happened; all zeros is none.
#pragma once

#include "collector/base/memory.h"

struct recent {
	uint64_t *items;
	size_t count, capacity;
};

// Keeps the newest `kept` times.
static inline void recent_add(struct recent *recent, uint64_t time_ns, size_t kept)
{
	*array_add(recent) = time_ns;
	size_t excess = sub_or_zero(recent->count, kept);
	array_remove(recent, 0, excess);
}

// Removes one such time, if there is any.
static inline void recent_remove(struct recent *recent, uint64_t time_ns)
{
	uint64_t *found = array_find(item, recent, *item == time_ns);
	if (found)
		array_remove(recent, (size_t)(found - recent->items), 1);
}

// A window of 0 has no bound.
static inline size_t recent_within(const struct recent *recent, uint64_t window_ns, uint64_t now_ns)
{
	size_t count = 0;
	array_for_each(time_ns, recent)
		count += !window_ns || *time_ns + window_ns > now_ns;
	return count;
}
