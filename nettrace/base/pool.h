// Many small allocations that are freed together; all zeros is an empty pool.
// Running out of memory is sticky: check `failed` before relying on what was made.
#pragma once

#include "nettrace/base/cursor.h"

struct pool {
	struct pool_item *items;
	bool failed;
};

void pool_deinit(struct pool *pool); // Leaves it empty and usable.
#define scoped_pool scoped(pool_deinit)

void *pool_array(struct pool *pool, size_t count, size_t item_size); // Zeroed; NULL on failure.
// These give "" on failure.
const char *pool_text(struct pool *pool, struct span utf8);
const char *pool_text_of_utf16(struct pool *pool, struct span utf16le);
