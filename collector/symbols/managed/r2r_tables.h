// The two containers in which a ReadyToRun image lists its methods' entry points.
#pragma once

#include "nettrace/base/cursor.h"

uint32_t r2r_read_unsigned(struct cursor *c);

// `element` stands at the element's first byte. `index` is 0 in a hash table.
typedef void r2r_visitor(void *context, uint32_t index, struct cursor element);

// These take time in proportion to the bytes, and fail if some element could not be reached.
bool r2r_visit_array(struct cursor array, r2r_visitor *visit, void *context);
bool r2r_visit_hash_table(struct cursor table, r2r_visitor *visit, void *context);
