#include "nettrace/base/pool.h"

#include "nettrace/base/utf.h"

struct pool_item {
	struct pool_item *next;
	uint64_t bytes[];
};

void pool_deinit(struct pool *pool)
{
	for (struct pool_item *item = pool->items, *next; item; item = next) {
		next = item->next;
		free(item);
	}
	*pool = (struct pool){ 0 };
}

void *pool_array(struct pool *pool, size_t count, size_t item_size)
{
	struct pool_item *item = calloc(1, sizeof(*item) + count * item_size);
	if (!item) {
		pool->failed = true;
		return NULL;
	}
	item->next = pool->items;
	pool->items = item;
	return item->bytes;
}

const char *pool_text(struct pool *pool, struct span utf8)
{
	char *text = utf8.size ? pool_array(pool, utf8.size + 1, 1) : NULL;
	return text ? memcpy(text, utf8.data, utf8.size) : "";
}

const char *pool_text_of_utf16(struct pool *pool, struct span utf16le)
{
	scoped_buffer struct buffer utf8 = { 0 };
	utf16_to_utf8(&utf8, utf16le);
	pool->failed |= utf8.failed;
	return pool_text(pool, buffer_span(&utf8));
}
