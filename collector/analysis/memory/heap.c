// The GC heap's generations, from the events at the end of a collection or from counters.
#include "collector/analysis/memory/internal.h"
#include "collector/clr/events.h"

#define FULL_DEPTH 2
#define LARGEST_SIZE (UINT64_C(1) << 48) // Keeps sums of a target's figures from overflowing.

const char *const generation_names[GENERATION_COUNT] = { "gen0", "gen1", "gen2", "loh", "poh" };

static uint64_t read_size(struct field_reader *event, const char *name)
{
	return min_u64(field_read(event, name).integer, LARGEST_SIZE);
}

// One comes for each of the GC's heaps, before the sizes.
static void add_free_space(struct heap_sizes *next, struct field_reader *event)
{
	field_enter_array(event, "Values");
	for (unsigned i = 0; i < GENERATION_COUNT && field_next_element(event); i++) {
		uint64_t listed = read_size(event, "FreeListSpaceAfter");
		next->free[i] += listed + read_size(event, "FreeObjSpaceAfter");
		next->free_known = next->free_by_generation = !event->c.failed;
	}
}

static void end_collection(struct heap_history *heap, struct field_reader *event, uint64_t time_ns)
{
	struct heap_sizes now = heap->next;
	heap->next = (struct heap_sizes){ 0 };
	now.time_ns = time_ns;
	for (unsigned i = 0; i < GENERATION_COUNT; i++) {
		now.sizes[i] = read_size(event, text_format("GenerationSize%u", i).text);
		now.free[i] = min_u64(now.free[i], now.sizes[i]);
		now.size_in_all += now.sizes[i];
		now.free_in_all += now.free[i];
	}
	if (event->c.failed)
		return;
	heap->latest = now;
	if (!now.free_known)
		return;
	uint64_t occupied = now.size_in_all - now.free_in_all;
	heap->least_occupied =
		heap->occupied.points.count ? min_u64(heap->least_occupied, occupied) : occupied;
	trend_add(&heap->occupied, time_ns, occupied);
	if (heap->depth == FULL_DEPTH) {
		heap->full_collections++;
		heap->live_after_full = occupied;
		heap->proven_growth = occupied - heap->least_occupied;
	}
	heap->depth = 0;
}

void heap_note_event(struct heap_history *heap, const struct record *record, uint32_t pointer_size)
{
	struct field_reader event = event_fields(record, pointer_size);
	if (record->schema->type.id == CLR_GC_PER_HEAP_HISTORY)
		add_free_space(&heap->next, &event);
	else if (record->schema->type.id == CLR_GC_END)
		heap->depth = (uint32_t)field_read(&event, "Depth").integer;
	else
		end_collection(heap, &event, record->time_ns);
}

bool heap_has_all_counters(const struct heap_history *heap)
{
	return heap->counters_seen == BIT(GENERATION_COUNT + 1) - 1;
}

void heap_note_counter(void *context, const struct counter_value *counter)
{
	static const char *const names[] = { "gen-0-size", "gen-1-size", "gen-2-size",
					     "loh-size",   "poh-size",	 "gc-fragmentation" };
	struct heap_history *heap = context;
	struct heap_sizes *sizes = &heap->latest;
	// The events of a collection say more.
	if (sizes->free_by_generation || !(counter->value >= 0 && counter->value < LARGEST_SIZE))
		return;
	for (unsigned i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(counter->name, names[i]) != 0)
			continue;
		heap->counters_seen |= BIT(i);
		if (i < GENERATION_COUNT)
			sizes->sizes[i] = (uint64_t)counter->value;
		else
			heap->free_percent = counter->value < 100 ? counter->value : 100;
	}
	sizes->size_in_all = 0;
	for (unsigned i = 0; i < GENERATION_COUNT; i++)
		sizes->size_in_all += sizes->sizes[i];
	sizes->free_in_all = (uint64_t)((double)sizes->size_in_all * heap->free_percent / 100);
	// Before the first collection they are all 0.
	sizes->free_known = heap_has_all_counters(heap) && sizes->size_in_all;
	sizes->time_ns = sizes->free_known ? counter->record->time_ns : 0;
}
