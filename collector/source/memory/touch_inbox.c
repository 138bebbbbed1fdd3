#include "collector/source/memory/touch_inbox.h"

#include "collector/base/lock.h"

// 32 bytes each.
#define MAX_OF_A_PROCESS 8192
#define MAX_OF_ALL 65536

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
	map_for_each_value(struct touch_list, list, &inbox->lists)
		array_deinit(list);
	map_deinit_freeing(&inbox->lists);
	free(inbox);
}

bool touch_inbox_add(struct touch_inbox *inbox, uint32_t pid, const struct page_touch *touch)
{
	SCOPED_LOCK(&inbox->lock);
	struct touch_list *list = map_get(&inbox->lists, pid);
	if (!list || list->count >= min_u64(MAX_OF_A_PROCESS, MAX_OF_ALL / inbox->lists.count))
		return false;
	*array_add(list) = *touch;
	return true;
}

struct touch_list touch_inbox_take(struct touch_inbox *inbox, uint32_t pid)
{
	SCOPED_LOCK(&inbox->lock);
	struct touch_list *list = map_get_or_make(&inbox->lists, pid, struct touch_list, 0);
	struct touch_list taken = *list;
	*list = (struct touch_list){ 0 };
	return taken;
}

void touch_inbox_forget(struct touch_inbox *inbox, uint32_t pid)
{
	SCOPED_LOCK(&inbox->lock);
	scoped_free struct touch_list *list = map_remove(&inbox->lists, pid);
	if (list)
		array_deinit(list);
}
