#include "collector/source/memory/touches.h"

#define NEAR (32 * MIB)
// A sample stands for many faults. If a later one lies this much closer than they would reach, the
// memory was given back and touched again between two looks.
#define REPLACED_WITHIN 16

ORDER(by_address, struct followed_touch,
      COMPARE(a->touch.address, b->touch.address) ?: COMPARE(a->number, b->number));
ORDER(newest_first, struct followed_touch, COMPARE(b->number, a->number));

static void mark_replaced(struct touches *touches)
{
	struct followed_touch *all = touches->followed.items;
	for (size_t i = 0; i < touches->followed.count; i++) {
		uint64_t reach = all[i].faulted_bytes / REPLACED_WITHIN;
		for (size_t k = i + 1; k < touches->followed.count; k++) {
			uint64_t distance = all[k].touch.address - all[i].touch.address;
			if (distance > reach)
				break;
			if (distance <= all[k].faulted_bytes / REPLACED_WITHIN)
				all[all[i].number < all[k].number ? i : k].gone = true;
		}
	}
}

static void review(struct followed_touch *each, const struct region *region, bool has_successor,
		   struct touch_list *steps)
{
	struct page_touch *touch = &each->touch;
	// A step is about the latest touch at its address.
	if (each->gone && !has_successor)
		*array_add(steps) = (struct page_touch){ TOUCH_RELEASED, .address = touch->address };
	if (each->gone || touch->step == TOUCH_KEPT)
		return;
	touch->step = TOUCH_KEPT;
	touch->owner = region->owner;
	touch->bytes = touch->bytes / (uint64_t)getpagesize() * region_bytes_per_fault(region);
	*array_add(steps) = *touch;
}

void touches_review(struct touches *touches, const struct touch_list *made,
		    const struct region_list *regions, size_t room, page_test *is_there,
		    void *context, struct touch_list *steps)
{
	array_for_each(touch, made)
		*array_add(&touches->followed) =
			(struct followed_touch){ *touch, touches->made++, touch->bytes, false };
	array_sort(&touches->followed, by_address);
	mark_replaced(touches);
	struct followed_touch *all = touches->followed.items;
	for (size_t i = 0, ahead = 0, count = touches->followed.count; i < count; i++) {
		uint64_t address = all[i].touch.address;
		while (ahead + 1 < count && all[ahead + 1].touch.address < address + NEAR)
			ahead++;
		const struct region *region = regions_find(regions, address);
		all[i].gone = all[i].gone || !region || region->form == REGION_RESERVED ||
			      !is_there(context, address, all[ahead].touch.address);
		review(&all[i], region, i + 1 < count && all[i + 1].touch.address == address, steps);
	}
	array_keep(each, &touches->followed, !each->gone);
	if (touches->followed.count > room) {
		array_sort(&touches->followed, newest_first);
		touches->followed.count = room;
	}
}
