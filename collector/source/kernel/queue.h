// Holds records from several of the kernel's rings for a moment, to apply them in time order.
// All zeros is an empty one.
#pragma once

#include "collector/base/memory.h"
#include "collector/platform/perf/group.h"

struct queued_item {
	struct perf_item item;
	size_t offset, size;
};

struct kernel_queue {
	ARRAY(struct queued_item) items;
	struct buffer bodies, spare;
};

void kernel_queue_deinit(struct kernel_queue *queue);
// A perf_item_handler whose context is the queue. Copies the body.
void kernel_queue_add(void *queue, const struct perf_item *item, struct span body);
// Hands over, oldest first, what is earlier than `until_ns`.
void kernel_queue_deliver(struct kernel_queue *queue, uint64_t until_ns, perf_item_handler *handle,
			  void *context);
