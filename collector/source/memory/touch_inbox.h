// Hands sampled page faults from the threads that unwind them to the memory source. Any thread.
#pragma once

#include "collector/base/memory.h"
#include "collector/record/builtin.h"

struct touch_inbox;

struct touch_list {
	struct page_touch *items;
	size_t count, capacity;
};

struct touch_inbox *touch_inbox_create(void);
void touch_inbox_destroy(struct touch_inbox *inbox); // Accepts NULL.

// False if nobody will ask what became of it, so that its stack is of no use.
bool touch_inbox_add(struct touch_inbox *inbox, uint32_t pid, uint64_t time_ns,
		     const struct page_touch *touch);
// Gives those of a process since the last call, oldest first; release them with array_deinit. The
// first call begins to follow it.
struct touch_list touch_inbox_take(struct touch_inbox *inbox, uint32_t pid);
void touch_inbox_forget(struct touch_inbox *inbox, uint32_t pid);
