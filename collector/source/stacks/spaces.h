// The mappings of each process, brought forward in the order of time. Each thread that unwinds is
// at a time of its own, and so has a history of its own.
#pragma once

#include "collector/source/stacks/changes.h"
#include "collector/unwind/space.h"

struct space_history;

struct space_history *space_history_create(struct change_feed *feed, unsigned reader);
void space_history_destroy(struct space_history *history);

// Reads the feed. Returns the time before which the history is complete.
uint64_t space_history_take_in(struct space_history *history);
// Applies the changes up to time_ns, as far as the history is complete.
void space_history_advance(struct space_history *history, uint64_t time_ns);
// NULL if the process is not known. Holds until the next advance.
struct unwind_space *space_history_find(const struct space_history *history, uint32_t pid);
