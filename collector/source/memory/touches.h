// Follows the sampled first touches of one process until their pages are given back.
#pragma once

#include "collector/source/memory/regions.h"
#include "collector/source/memory/touch_inbox.h"

struct followed_touch {
	struct page_touch touch; // Its `step` is the last that was told.
	uint64_t number; // In the order of their making.
	uint64_t faulted_bytes;
	bool gone;
};

// All zeros follows none.
struct touches {
	ARRAY(struct followed_touch) followed; // By address.
	uint64_t made;
	struct map files; // What each has gained, by the `file` of its regions.
	bool knows_files;
};

void touches_deinit(struct touches *touches);

// Whether the page at that address is there. Addresses ascend; `ahead` is the last one that is
// near.
typedef bool page_test(void *context, uint64_t address, uint64_t ahead);

// Takes in new touches, and appends a step for each touch whose state has changed. Beyond `room`
// the oldest are no longer followed, and so stay kept.
void touches_review(struct touches *touches, const struct touch_list *made,
		    const struct region_list *regions, size_t room, page_test *is_there,
		    void *context, struct touch_list *steps);
