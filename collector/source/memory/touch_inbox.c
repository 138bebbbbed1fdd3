#include "collector/source/memory/touch_inbox.h"

#include "collector/base/lock.h"

// 40 bytes each.
#define MAX_OF_A_PROCESS 8192
#define MAX_OF_ALL 65536

struct timed_touch {
	uint64_t time_ns;
	struct page_touch touch;
};

struct timed_touches {
	struct timed_touch *items;
	size_t count, capacity;
};

struct touch_inbox {
	pthread_mutex_t lock;
	struct map lists; // By pid.
};

struct touch_inbox *touch_inbox_create(void)
{
	return must_new(struct touch_inbox);
}

void touch_inbox_destroy(struct touch_inbox *inbox)
{
	if (!inbox)
		return;
	map_for_each_value(struct timed_touches, list, &inbox->lists)
		array_deinit(list);
	map_deinit_freeing(&inbox->lists);
	free(inbox);
}

bool touch_inbox_add(struct touch_inbox *inbox, uint32_t pid, uint64_t time_ns,
		     const struct page_touch *touch)
{
	SCOPED_LOCK(&inbox->lock);
	struct timed_touches *list = map_get(&inbox->lists, pid);
	if (!list || list->count >= min_u64(MAX_OF_A_PROCESS, MAX_OF_ALL / inbox->lists.count))
		return false;
	*array_add(list) = (struct timed_touch){ time_ns, *touch };
	return true;
}

ORDER(oldest_first, struct timed_touch, COMPARE(a->time_ns, b->time_ns));

struct touch_list touch_inbox_take(struct touch_inbox *inbox, uint32_t pid)
{
	SCOPED_LOCK(&inbox->lock);
	struct timed_touches *list = map_get_or_make(&inbox->lists, pid, struct timed_touches, 0);
	struct touch_list taken = { 0 };
	array_sort(list, oldest_first);
	array_for_each(each, list)
		*array_add(&taken) = each->touch;
	array_deinit(list);
	return taken;
}

void touch_inbox_forget(struct touch_inbox *inbox, uint32_t pid)
{
	SCOPED_LOCK(&inbox->lock);
	scoped_free struct timed_touches *list = map_remove(&inbox->lists, pid);
	if (list)
		array_deinit(list);
}
