#include "collector/source/kernel/queue.h"

void kernel_queue_deinit(struct kernel_queue *queue)
{
	array_deinit(&queue->items);
	buffer_deinit(&queue->bodies);
	buffer_deinit(&queue->spare);
}

static size_t store(struct buffer *bodies, const void *data, size_t size)
{
	size_t offset = bodies->size;
	must(buffer_reserve(bodies, size + 1));
	buffer_append(bodies, data, size);
	bodies->size += !size; // Offsets order equal times, so each is distinct.
	return offset;
}

void kernel_queue_add(void *context, const struct perf_item *item, struct span body)
{
	struct kernel_queue *queue = context;
	size_t offset = store(&queue->bodies, body.data, body.size);
	*array_add(&queue->items) = (struct queued_item){ *item, offset, body.size };
}

ORDER(compare_items, struct queued_item,
      COMPARE(a->item.time_ns, b->item.time_ns) ?: COMPARE(a->offset, b->offset));

void kernel_queue_deliver(struct kernel_queue *queue, uint64_t until_ns, perf_item_handler *handle,
			  void *context)
{
	array_sort(&queue->items, compare_items);
	size_t kept = 0;
	queue->spare.size = 0;
	array_for_each(queued, &queue->items) {
		struct span body = { queue->bodies.data + queued->offset, queued->size };
		if (queued->item.time_ns < until_ns) {
			handle(context, &queued->item, body);
		} else {
			queued->offset = store(&queue->spare, body.data, body.size);
			queue->items.items[kept++] = *queued;
		}
	}
	queue->items.count = kept;
	struct buffer emptied = queue->bodies;
	queue->bodies = queue->spare;
	queue->spare = emptied;
}
