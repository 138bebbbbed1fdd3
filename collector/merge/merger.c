// The consumer's side of the merger.
#include <time.h>

#include "collector/base/log.h"
#include "collector/merge/internal.h"

#define MAX_SPILL_SIZE (4096 * MIB)
#define SPILL_RETRY_NS NS_PER_S
#define OVERDUE_NS (500 * NS_PER_MS)
// Leaves room in a run's order for its offset within the chunk.
#define ORDER_STEP (UINT64_C(1) << 16)

struct merger *merger_create(const struct merger_options *options)
{
	struct merger *merger = must_make(struct merger, .options = *options);
	merger->arrived_tail = &merger->arrived;
	pthread_mutex_init(&merger->lock, NULL);
	pthread_cond_init(&merger->arrival, NULL);
	return merger;
}

static void chunk_free(struct merger *merger, struct chunk *chunk)
{
	if (chunk->data) {
		merger->held_bytes -= chunk->capacity;
		chunk_buffer_return(merger, chunk->data, chunk->capacity);
	}
	backlog_shrink(chunk->backlog, chunk->size);
	free(chunk);
}

void merger_destroy(struct merger *merger)
{
	if (!merger)
		return;
	array_for_each(run, &merger->heap)
		if (!run->end || !--run->chunk->open_runs)
			chunk_free(merger, run->chunk);
	for (struct chunk *chunk = merger->arrived, *next; chunk; chunk = next) {
		next = chunk->next;
		chunk_free(merger, chunk);
	}
	if (merger->spent)
		chunk_free(merger, merger->spent);
	array_deinit_freeing(&merger->pool);
	array_deinit(&merger->heap);
	array_deinit(&merger->inputs);
	array_deinit(&merger->losses);
	buffer_deinit(&merger->scratch);
	spill_destroy(merger->spill);
	pthread_cond_destroy(&merger->arrival);
	pthread_mutex_destroy(&merger->lock);
	free(merger);
}

static inline bool precedes(const struct run *a, const struct run *b)
{
	return a->time_ns < b->time_ns || (a->time_ns == b->time_ns && a->order < b->order);
}

static void heap_add(struct merger *merger, struct run run)
{
	array_add(&merger->heap);
	struct run *heap = merger->heap.items;
	size_t i = merger->heap.count - 1;
	for (; i && precedes(&run, &heap[(i - 1) / 2]); i = (i - 1) / 2)
		heap[i] = heap[(i - 1) / 2];
	heap[i] = run;
}

static inline void heap_replace_top(struct merger *merger, struct run run)
{
	struct run *heap = merger->heap.items;
	size_t i = 0;
	for (size_t child = 1; child < merger->heap.count; child = 2 * i + 1) {
		child += child + 1 < merger->heap.count && precedes(&heap[child + 1], &heap[child]);
		if (!precedes(&heap[child], &run))
			break;
		heap[i] = heap[child];
		i = child;
	}
	heap[i] = run;
}

static void heap_remove_top(struct merger *merger)
{
	merger->heap.count--;
	heap_replace_top(merger, merger->heap.items[merger->heap.count]);
}

ORDER(latest_first, struct chunk *, COMPARE((*b)->min_ns, (*a)->min_ns));

static struct error *spill_chunk(struct merger *merger, struct chunk *chunk)
{
	if (!merger->spill)
		TRY(spill_create(merger->options.spill_directory, &merger->spill));
	if (merger->spilled_bytes > MAX_SPILL_SIZE)
		return error_new("the temporary file has reached its limit of 4 GiB");
	TRY(spill_write(merger->spill, chunk->data, chunk->size, &chunk->place));
	chunk_buffer_return(merger, take_ptr(&chunk->data), chunk->capacity);
	merger->held_bytes -= chunk->capacity;
	merger->spilled_bytes += chunk->size;
	return NULL;
}

// Moves the chunks that are needed last to disk.
static void spill_excess(struct merger *merger, uint64_t now_ns)
{
	size_t budget = merger->options.memory_budget;
	if (merger->held_bytes <= budget || !merger->options.spill_directory ||
	    now_ns < merger->spill_retry_ns)
		return;
	ARRAY(struct chunk *) waiting = { 0 };
	array_for_each(run, &merger->heap)
		if (!run->end && run->chunk->data)
			*array_add(&waiting) = run->chunk;
	array_sort(&waiting, latest_first);
	struct error *err = NULL;
	for (size_t i = 0; !err && i < waiting.count && merger->held_bytes > budget / 4 * 3; i++)
		err = spill_chunk(merger, waiting.items[i]);
	array_deinit(&waiting);
	if (!err)
		return;
	merger->spill_retry_ns = now_ns + SPILL_RETRY_NS;
	if (!merger->spill_warned)
		log_warning("events that wait for a slow target may be lost: %s", err->message);
	merger->spill_warned = true;
	error_free(err);
}

static void wait_for_arrivals(struct merger *merger, int timeout_ms)
{
	struct timespec deadline;
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	uint64_t ns = (uint64_t)deadline.tv_nsec + (uint64_t)timeout_ms * NS_PER_MS;
	deadline.tv_sec += (time_t)(ns / NS_PER_S);
	deadline.tv_nsec = (long)(ns % NS_PER_S);
	if (!merger->woken && merger->arrived_bytes <= merger->options.memory_budget / 16)
		pthread_cond_clockwait(&merger->arrival, &merger->lock, CLOCK_MONOTONIC, &deadline);
	merger->woken = false;
}

void merger_wake(struct merger *merger)
{
	SCOPED_LOCK(&merger->lock);
	merger->woken = true;
	pthread_cond_signal(&merger->arrival);
}

void merger_collect(struct merger *merger, uint64_t now_ns, int timeout_ms)
{
	pthread_mutex_lock(&merger->lock);
	if (timeout_ms > 0)
		wait_for_arrivals(merger, timeout_ms);
	struct chunk *arrived = take_ptr(&merger->arrived);
	merger->arrived_tail = &merger->arrived;
	merger->arrived_bytes = 0;
	uint64_t limit_ns = patience_limit(merger, now_ns);
	pthread_mutex_unlock(&merger->lock);

	for (; arrived; arrived = arrived->next) {
		merger->next_order += ORDER_STEP;
		heap_add(merger,
			 (struct run){ arrived->min_ns, merger->next_order, arrived, 0, 0 });
	}
	merger->has_consumer = true;
	merger->overdue =
		merger->options.urgency && merger->limit_ns > merger->position_ns + OVERDUE_NS;
	merger->shared_position_ns = merger->position_ns;
	merger->shared_limit_ns = merger->limit_ns = max_u64(limit_ns, merger->position_ns);
	spill_excess(merger, now_ns);
}

void merger_collect_all(struct merger *merger)
{
	merger_collect(merger, merger->collected_ns, 0);
	merger->limit_ns = UINT64_MAX;
}

static bool bring_back(struct merger *merger, struct chunk *chunk)
{
	chunk->data = chunk_buffer_take(merger, chunk->capacity);
	merger->held_bytes += chunk->capacity;
	merger->spilled_bytes -= chunk->size;
	struct error *err = spill_take(merger->spill, chunk->place, chunk->data, chunk->size);
	if (!err)
		return true;
	log_error_as_warning(err);
	pending_losses_add(&merger->losses, (struct pending_loss){ chunk->source, "disk",
								   chunk->pid, chunk->visible_count,
								   chunk->min_ns, chunk->max_ns });
	chunk_free(merger, chunk);
	return false;
}

static const struct packed_record *packed_at(const struct chunk *chunk, uint32_t offset)
{
	return (const struct packed_record *)(chunk->data + offset);
}

static void split_top_chunk(struct merger *merger)
{
	struct run whole = merger->heap.items[0];
	struct chunk *chunk = whole.chunk;
	heap_remove_top(merger);
	if (!chunk->data && !bring_back(merger, chunk))
		return;
	for (uint32_t offset = 0; offset < chunk->size;) {
		const struct packed_record *first = packed_at(chunk, offset);
		uint32_t end = offset + first->run_size;
		heap_add(merger, (struct run){ first->time_ns, whole.order + chunk->open_runs++,
					       chunk, offset, end });
		offset = end;
	}
}

// Unpacks the top run's first record into merger->current.
static inline void take_top_record(struct merger *merger)
{
	struct run run = merger->heap.items[0];
	const struct packed_record *packed = packed_at(run.chunk, run.offset);
	const uint64_t *frames = (const uint64_t *)(packed + 1);
	const uint8_t *payload = (const uint8_t *)(frames + packed->frame_count);
	merger->current = (struct record){
		.time_ns = packed->time_ns,
		.schema = packed->schema,
		.pid = packed->pid,
		.tid = packed->tid,
		.cpu = packed->cpu,
		.flags = packed->flags,
		.frame_count = packed->frame_count,
		.frames = frames,
		.payload = { payload, packed->payload_size },
		.labels = { payload + packed->payload_size, packed->labels_size },
	};
	run.offset += packed_size(packed->frame_count, packed->payload_size, packed->labels_size);
	if (likely(run.offset < run.end)) {
		run.time_ns = packed_at(run.chunk, run.offset)->time_ns;
		heap_replace_top(merger, run);
		return;
	}
	heap_remove_top(merger);
	if (!--run.chunk->open_runs)
		merger->spent = run.chunk;
}

// Counts a record whose time has been released. Returns whether it is still of use.
static bool handle_late(struct merger *merger, const struct chunk *chunk, struct record *record)
{
	// A loss keeps its interval in its fields. A session is how the sink learns of a runtime:
	// without it, the agent would never apply a rule to that process.
	if (record_kind(record) == RECORD_LOSS || record_kind(record) == RECORD_SESSION) {
		record->time_ns = merger->position_ns;
		return true;
	}
	if (record->flags & RECORD_INTERNAL)
		return true;
	pending_losses_add(&merger->losses,
			   (struct pending_loss){ chunk->source, "late", chunk->pid, 1,
						  record->time_ns, record->time_ns });
	record->flags |= RECORD_INTERNAL;
	return record_properties(record)->declares;
}

struct record *merger_next(struct merger *merger)
{
	for (;;) {
		if (unlikely(merger->spent))
			chunk_free(merger, take_ptr(&merger->spent));
		const struct run *top = merger->heap.count ? merger->heap.items : NULL;
		bool late = top && top->time_ns < merger->position_ns;
		if (unlikely(merger->losses.count) && !late) {
			merger->current =
				pending_loss_record(&merger->losses.items[--merger->losses.count],
						    merger->position_ns, &merger->scratch);
			return &merger->current;
		}
		if (!top || top->time_ns >= merger->limit_ns) {
			merger->position_ns = merger->limit_ns;
			return NULL;
		}
		if (unlikely(!top->end)) {
			split_top_chunk(merger);
			continue;
		}
		const struct chunk *chunk = top->chunk;
		take_top_record(merger);
		if (likely(!late))
			merger->position_ns = merger->current.time_ns;
		else if (!handle_late(merger, chunk, &merger->current))
			continue;
		return &merger->current;
	}
}

uint64_t merger_position(const struct merger *merger)
{
	return merger->position_ns;
}
