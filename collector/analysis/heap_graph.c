#include "collector/analysis/heap_graph.h"

#define PAGE_BITS 12
#define MAX_RUNS_IN_PAGE 512 // More than a page has objects.

void heap_graph_deinit(struct heap_graph *graph)
{
	array_deinit(&graph->addresses);
	buffer_deinit(&graph->objects);
	buffer_deinit(&graph->references);
	array_deinit(&graph->runs);
	map_deinit(&graph->last_run_of_page);
}

static bool start_run(struct heap_graph *graph, uint64_t page)
{
	uint32_t earlier = MAP_NUMBER(map_get(&graph->last_run_of_page, page));
	uint32_t depth = earlier ? graph->runs.items[earlier - 1].depth + 1 : 1;
	if (depth > MAX_RUNS_IN_PAGE)
		return false;
	*array_add(&graph->runs) = (struct heap_run){
		.first = graph->addresses.count,
		.earlier = earlier,
		.depth = depth,
	};
	must_put(&graph->last_run_of_page, page, MAP_VALUE(graph->runs.count));
	return true;
}

bool heap_graph_add_object(struct heap_graph *graph, uint64_t address,
			   const struct heap_object *object)
{
	size_t count = graph->addresses.count;
	uint64_t previous = count ? graph->addresses.items[count - 1] : UINT64_MAX;
	bool continues = address > previous && address >> PAGE_BITS == previous >> PAGE_BITS;
	if (!continues && !start_run(graph, address >> PAGE_BITS))
		return false;
	graph->runs.items[graph->runs.count - 1].count++;
	*array_add(&graph->addresses) = address;
	buffer_varuint(&graph->objects, object->type);
	buffer_varuint(&graph->objects, object->size);
	buffer_varuint(&graph->objects, object->reference_count);
	if (graph->objects.failed)
		out_of_memory();
	return true;
}

// Kept as the step from the reference before, with the sign in the lowest bit.
void heap_graph_add_reference(struct heap_graph *graph, uint64_t target)
{
	uint64_t step = target - graph->last_reference;
	buffer_varuint(&graph->references, (step << 1) ^ -(step >> 63));
	if (graph->references.failed)
		out_of_memory();
	graph->last_reference = target;
	graph->reference_count++;
}

static uint32_t find_in_run(const uint64_t *addresses, const struct heap_run *run, uint64_t address)
{
	uint32_t at = run->first;
	for (uint32_t left = run->count; left > 1; left -= left / 2)
		at += addresses[at + left / 2] <= address ? left / 2 : 0;
	return addresses[at] == address ? at : HEAP_NO_OBJECT;
}

uint32_t heap_graph_find(const struct heap_graph *graph, uint64_t address)
{
	uint32_t number = MAP_NUMBER(map_get(&graph->last_run_of_page, address >> PAGE_BITS));
	while (number) {
		const struct heap_run *run = &graph->runs.items[number - 1];
		uint32_t found = find_in_run(graph->addresses.items, run, address);
		if (found != HEAP_NO_OBJECT)
			return found;
		number = run->earlier;
	}
	return HEAP_NO_OBJECT;
}

struct heap_reading heap_graph_read(const struct heap_graph *graph)
{
	return (struct heap_reading){
		.objects = cursor_of(graph->objects.data, graph->objects.size),
		.references = cursor_of(graph->references.data, graph->references.size),
	};
}

struct heap_object heap_read_object(struct heap_reading *reading)
{
	struct heap_object object;
	object.type = cursor_varuint(&reading->objects);
	object.size = cursor_varuint(&reading->objects);
	object.reference_count = cursor_varuint(&reading->objects);
	return object;
}

uint64_t heap_read_reference(struct heap_reading *reading)
{
	uint64_t packed = cursor_varuint(&reading->references);
	return reading->last_reference += (packed >> 1) ^ -(packed & 1);
}
