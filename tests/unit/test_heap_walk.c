#include <setjmp.h>
#include <stdarg.h>

#include "collector/output/export/gcdump_nodes.h"
#include "tests/unit/heap_events.h"

#include <cmocka.h>

#define OBJECTS 30
#define NONE SIZE_MAX

// Feeds all events but the one `dropped`, and the one `cut` less its last byte.
static struct error *walk_events(struct heap_walk *walk, const struct heap_events *events,
				 size_t dropped, size_t cut)
{
	for (size_t i = 0; i < events->count; i++) {
		struct span payload = buffer_span(&events->items[i].payload);
		payload.size -= i == cut;
		if (i != dropped)
			TRY(heap_events_feed(walk, events->items[i].id, payload, 100 + i));
	}
	uint64_t pause_ns;
	return heap_walk_check(walk, &pause_ns);
}

static void a_whole_walk_is_totalled_and_encoded(void **state)
{
	scoped(heap_events_deinit) struct heap_events events = { 0 };
	scoped(heap_events_end) struct heap_walk *walk = heap_events_begin();
	scoped(heap_totals_deinit) struct heap_totals totals = { 0 };
	scoped(gcdump_nodes_deinit) struct gcdump_nodes nodes = { 0 };
	heap_events_make(&events, OBJECTS);
	assert_null(walk_events(walk, &events, NONE, NONE));

	heap_types_total(&walk->types, &totals);
	assert_int_equal(totals.count, 1);
	assert_string_equal(totals.items[0].name, "Ring<Link[,]>");
	assert_int_equal(totals.items[0].bytes, OBJECTS * 24);

	gcdump_nodes_build(walk, &nodes);
	size_t offset = nodes.first_offset;
	for (uint32_t i = 0; i < nodes.count; i++)
		offset = gcdump_nodes_next(&nodes, offset);
	assert_int_equal(offset, nodes.blob.size);
	assert_int_equal(nodes.count, OBJECTS + nodes.further_addresses.count);
}

static void assert_refused(const struct heap_events *events, size_t dropped, size_t cut)
{
	scoped(heap_events_end) struct heap_walk *walk = heap_events_begin();
	struct error *err = walk_events(walk, events, dropped, cut);
	if (!err)
		fail_msg("accepted with event %zd dropped and %zd cut", dropped, cut);
	error_free(err);
}

static void a_missing_or_cut_event_is_noticed(void **state)
{
	scoped(heap_events_deinit) struct heap_events events = { 0 };
	heap_events_make(&events, OBJECTS);
	for (size_t i = 0; i < events.count; i++) {
		uint8_t id = events.items[i].id;
		// Only the session's count of lost events shows that a last block of roots is gone.
		if (id != 16 && id != 17 && id != 38)
			assert_refused(&events, i, NONE);
		if (id > 2)
			assert_refused(&events, NONE, i);
	}
}

static void every_address_is_found_whatever_the_order(void **state)
{
	enum {
		SLOTS = 20000,
		STEP = 20
	};
	static uint32_t object_in[SLOTS];
	scoped(heap_graph_deinit) struct heap_graph graph = { 0 };
	memset(object_in, 0xff, sizeof(object_in));
	unsigned seed = 1;
	for (uint32_t slot = 0; graph.object_count < SLOTS / 2; slot = (slot + 1) % SLOTS) {
		if (rand_r(&seed) % 50 == 0)
			slot = rand_r(&seed) % SLOTS;
		if (object_in[slot] != HEAP_NO_OBJECT)
			continue;
		object_in[slot] = graph.object_count;
		assert_true(heap_graph_add_object(&graph, slot * STEP, &(struct heap_object){ 0 }));
	}
	for (uint32_t slot = 0; slot < SLOTS; slot++) {
		assert_int_equal(heap_graph_find(&graph, slot * STEP), object_in[slot]);
		assert_int_equal(heap_graph_find(&graph, slot * STEP + 8), HEAP_NO_OBJECT);
	}
	uint32_t number = 0;
	array_for_each(run, &graph.runs) {
		uint64_t addresses[HEAP_RUN_MAX_OBJECTS];
		for (size_t i = 0, count = heap_run_addresses(run, addresses); i < count; i++)
			assert_int_equal(object_in[addresses[i] / STEP], number++);
	}
	assert_int_equal(number, graph.object_count);
}

static void references_read_back_across_the_whole_range(void **state)
{
	static const uint64_t targets[] = {
		8, 0, UINT64_MAX, 1, UINT64_C(1) << 63, 0x7f00, 0x7ef8
	};
	scoped(heap_graph_deinit) struct heap_graph graph = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
		heap_graph_add_reference(&graph, targets[i]);
	struct heap_reading reading = heap_graph_read(&graph);
	for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
		assert_int_equal(heap_read_reference(&reading).address, targets[i]);
}

static void a_page_cannot_be_crowded_without_end(void **state)
{
	scoped(heap_graph_deinit) struct heap_graph graph = { 0 };
	while (heap_graph_add_object(&graph, 0x1000, &(struct heap_object){ 0 }))
		assert_true(graph.object_count < 4096);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_whole_walk_is_totalled_and_encoded),
		cmocka_unit_test(a_missing_or_cut_event_is_noticed),
		cmocka_unit_test(every_address_is_found_whatever_the_order),
		cmocka_unit_test(references_read_back_across_the_whole_range),
		cmocka_unit_test(a_page_cannot_be_crowded_without_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
