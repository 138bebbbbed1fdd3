// Finds where objects pile up; with a baseline, where they have since then.
#pragma once

#include "collector/analysis/heap/retention/retention.h"

#define MAX_SUSPECTS 10
#define MAX_PATHS_OF_A_TYPE 100

// These set each suspect's `group`, `pile` and `rank`.
void suspects_find(struct retention *retention);
void suspects_of_types(struct retention *retention, const bool *is_wanted);

// Whether the group is of the delegates that one delegate calls, as an event's handlers are.
bool group_is_handlers(const struct retention *retention, uint32_t group);
// Whether collectible load contexts are what the group keeps alive.
bool group_holds_contexts(const struct retention *retention, uint32_t group);
