// Counts the calls of async methods that have begun to wait and are not complete.
#pragma once

#include "collector/analysis/heap/retention/retention.h"

// Sets `waiting` of each type.
void async_count_waiting(struct heap_dump *dump, const struct dominators *tree);
// From those, and `waiting_before`.
void async_list_methods(struct retention *retention);
