#include "collector/source/memory/touches.h"

#define NEAR (32 * MIB)
// A sample stands for many faults. If a later one lies this much closer than they would reach, the
// memory was given back and touched again between two looks.
#define REPLACED_WITHIN 16

// A fault on a file maps as many pages as the page cache has at hand, from one to a huge page's
// worth. So the faults on a file share out what it has gained.
struct file_gain {
	uint64_t resident, unclaimed;
	uint64_t faults; // Sampled since the last look.
};

void touches_deinit(struct touches *touches)
{
	array_deinit(&touches->followed);
	map_deinit_freeing(&touches->files);
}

static void measure_files(struct touches *touches, const struct region_list *regions)
{
	struct map files = { 0 };
	array_for_each(region, regions)
		if (region->file)
			map_get_or_make(&files, region->file, struct file_gain, .resident = 0)
				->resident += region->resident;
	map_for_each(slot, &files) {
		struct file_gain *now = slot->value;
		const struct file_gain *before =
			map_get(&touches->files, slot->key) ?: &(struct file_gain){ 0 };
		// A sample may come a look later than its pages.
		if (touches->knows_files)
			now->unclaimed = sub_or_zero(
				now->resident + (before->faults ? 0 : before->unclaimed),
				before->resident);
	}
	map_deinit_freeing(&touches->files);
	touches->files = files;
	touches->knows_files = true;
}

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

static uint64_t faults_of(const struct followed_touch *each)
{
	return each->faulted_bytes / (uint64_t)getpagesize();
}

static void mark_gone(struct touches *touches, const struct region_list *regions,
		      page_test *is_there, void *context)
{
	struct followed_touch *all = touches->followed.items;
	for (size_t i = 0, ahead = 0; i < touches->followed.count; i++) {
		uint64_t address = all[i].touch.address;
		while (ahead + 1 < touches->followed.count &&
		       all[ahead + 1].touch.address < address + NEAR)
			ahead++;
		const struct region *region = regions_find(regions, address);
		all[i].gone = all[i].gone || !region || region->form == REGION_RESERVED ||
			      !is_there(context, address, all[ahead].touch.address);
		struct file_gain *file =
			all[i].gone ? NULL : map_get(&touches->files, region->file);
		if (file && all[i].touch.step == TOUCH_MADE)
			file->faults += faults_of(&all[i]);
	}
}

static struct page_touch keep(const struct touches *touches, struct followed_touch *each,
			      const struct region *region)
{
	const struct file_gain *file = map_get(&touches->files, region->file);
	uint64_t size = file ? min_u64(file->unclaimed / (file->faults ?: 1), HUGE_PAGE_SIZE)
			     : region_bytes_per_fault(region);
	each->touch.step = TOUCH_KEPT;
	each->touch.owner = region->owner;
	each->touch.bytes = max_u64(faults_of(each) * size, each->faulted_bytes);
	return each->touch;
}

void touches_review(struct touches *touches, const struct touch_list *made,
		    const struct region_list *regions, size_t room, page_test *is_there,
		    void *context, struct touch_list *steps)
{
	array_for_each(touch, made)
		*array_add(&touches->followed) =
			(struct followed_touch){ *touch, touches->made++, touch->bytes, false };
	array_sort(&touches->followed, by_address);
	measure_files(touches, regions);
	mark_replaced(touches);
	mark_gone(touches, regions, is_there, context);
	array_for_each(each, &touches->followed) {
		uint64_t address = each->touch.address;
		// A step is about the latest touch at its address.
		if (each + 1 < touches->followed.items + touches->followed.count &&
		    each[1].touch.address == address)
			continue;
		if (each->gone)
			*array_add(steps) =
				(struct page_touch){ TOUCH_RELEASED, .address = address };
		else if (each->touch.step == TOUCH_MADE)
			*array_add(steps) = keep(touches, each, regions_find(regions, address));
	}
	array_keep(each, &touches->followed, !each->gone);
	if (touches->followed.count > room) {
		array_sort(&touches->followed, newest_first);
		touches->followed.count = room;
	}
}
