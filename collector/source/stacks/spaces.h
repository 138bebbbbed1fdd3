// The mappings of each process, brought forward in the order of time.
#pragma once

#include "collector/unwind/space.h"

struct space_history;

struct space_history *space_history_create(struct module_store *modules);
void space_history_destroy(struct space_history *history);

// For the feeding thread; see stack_stage_feed and stack_stage_publish.
// Returns whether the record was of use.
bool space_history_feed(struct space_history *history, const struct record *record);
void space_history_publish(struct space_history *history, uint64_t watermark_ns);

// The rest is for the stage's thread.
// Opens the files of what was published. Returns the time before which the history is complete.
uint64_t space_history_take_in(struct space_history *history);
// Applies the changes up to time_ns, as far as the history is complete.
void space_history_advance(struct space_history *history, uint64_t time_ns);
// NULL if the process is not known. Holds until the next advance.
struct unwind_space *space_history_find(const struct space_history *history, uint32_t pid);
