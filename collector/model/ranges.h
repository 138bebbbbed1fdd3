// A set of address ranges that do not overlap; all zeros is an empty one. A range is embedded in
// its owner, and the set allocates nothing.
#pragma once

#include "nettrace/base/util.h"

struct range {
	uint64_t start, end; // The end is exclusive, and above the start.
	struct range *children[2];
};

struct ranges {
	struct range *root;
};

// The lowest range that overlaps [start, end), or NULL.
struct range *ranges_first_overlap(const struct ranges *ranges, uint64_t start, uint64_t end);
void ranges_insert(struct ranges *ranges, struct range *range); // It must overlap none.
void ranges_remove(struct ranges *ranges, struct range *range);

static inline struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
	struct range *range = ranges->root;
	while (range && (address < range->start || address >= range->end))
		range = range->children[address >= range->end];
	return range;
}

// In address order; `after` is NULL for the first.
static inline struct range *ranges_next(const struct ranges *ranges, const struct range *after)
{
	return ranges_first_overlap(ranges, after ? after->end : 0, UINT64_MAX);
}
