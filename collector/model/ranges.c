// A treap. A range's priority comes from where it is stored, so no traced process can choose
// addresses that unbalance it.
#include "collector/model/ranges.h"

static uint64_t priority(const struct range *range)
{
	uint64_t mixed = (uintptr_t)range * 0x9e3779b97f4a7c15u;
	return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9u;
}

struct range *ranges_first_overlap(const struct ranges *ranges, uint64_t start, uint64_t end)
{
	struct range *lowest = NULL;
	for (struct range *range = ranges->root; range;) {
		if (range->end > start)
			lowest = range;
		range = range->children[range->end <= start];
	}
	return lowest && lowest->start < end && start < end ? lowest : NULL;
}

void ranges_insert(struct ranges *ranges, struct range *range)
{
	struct range **link = &ranges->root;
	while (*link && priority(*link) > priority(range))
		link = &(*link)->children[range->start > (*link)->start];

	// Split what hung there into the parts below and above the new range.
	struct range **tails[2] = { &range->children[0], &range->children[1] };
	for (struct range *rest = *link; rest;) {
		bool above = rest->start > range->start;
		*tails[above] = rest;
		tails[above] = &rest->children[!above];
		rest = rest->children[!above];
	}
	*tails[0] = *tails[1] = NULL;
	*link = range;
}

void ranges_remove(struct ranges *ranges, struct range *range)
{
	struct range **link = &ranges->root;
	while (*link != range)
		link = &(*link)->children[range->start > (*link)->start];

	struct range *sides[2] = { range->children[0], range->children[1] };
	while (sides[0] && sides[1]) {
		bool above = priority(sides[1]) > priority(sides[0]);
		*link = sides[above];
		link = &sides[above]->children[!above];
		sides[above] = *link;
	}
	*link = sides[0] ?: sides[1];
}
