// The input is a run of events: an id, a 16-bit size and a payload.
#include "collector/analysis/heap/full_names.h"
#include "collector/output/export/gcdump_nodes.h"
#include "tests/fuzz/seeds.h"
#include "tests/unit/heap_events.h"

void fuzz_make_seeds(void)
{
	scoped(heap_events_deinit) struct heap_events events = { 0 };
	scoped_buffer struct buffer seed = { 0 };
	heap_events_make(&events, 6);
	array_for_each(event, &events) {
		buffer_u8(&seed, event->id);
		buffer_le16(&seed, event->payload.size);
		buffer_append(&seed, event->payload.data, event->payload.size);
	}
	fuzz_seed(seed.data, seed.size);
}

static struct error *read_walk(struct heap_walk *walk, struct cursor *c)
{
	while (cursor_left(c)) {
		uint8_t id = cursor_u8(c);
		struct span payload = cursor_span(c, cursor_le16(c));
		TRY(heap_events_feed(walk, id, payload, c->offset));
	}
	uint64_t pause_ns;
	return heap_walk_check(walk, &pause_ns);
}

static int open_nothing(void *context, const char *path)
{
	return -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(heap_events_end) struct heap_walk *walk = heap_events_begin();
	struct cursor c = cursor_of(data, size);
	struct error *err = read_walk(walk, &c);
	if (err) {
		error_free(err);
		return 0;
	}
	scoped(heap_totals_deinit) struct heap_totals totals = { 0 };
	scoped(gcdump_nodes_deinit) struct gcdump_nodes nodes = { 0 };
	heap_walk_find_full_names(walk,
				  &(struct assembly_opener){ open_nothing, NULL, UINT64_MAX });
	heap_types_total(&walk->types, &totals);
	gcdump_nodes_build(walk, &nodes);
	size_t offset = nodes.first_offset;
	for (uint32_t i = 0; i < nodes.count; i++)
		offset = gcdump_nodes_next(&nodes, offset);
	scoped(heap_dump_deinit) struct heap_dump dump = { 0 };
	if (offset != nodes.blob.size || gcdump_nodes_to_dump(&nodes, &dump))
		abort();
	return 0;
}
