#include "collector/analysis/heap_graph.h"

#define ALIGNMENT 8
#define MAX_CHAIN HEAP_RUN_MAX_OBJECTS // More would have to overlap.

void heap_graph_deinit(struct heap_graph *graph)
{
	buffer_deinit(&graph->objects);
	buffer_deinit(&graph->references);
	array_deinit(&graph->runs);
	map_deinit(&graph->last_run_at_base);
}

static unsigned bit_of(uint64_t address)
{
	return address / ALIGNMENT % HEAP_RUN_MAX_OBJECTS;
}

// The page's start, unless a 32-bit runtime has aligned the object less strictly.
static uint64_t base_of(uint64_t address)
{
	return address - (uint64_t)bit_of(address) * ALIGNMENT;
}

static bool start_run(struct heap_graph *graph, uint64_t base)
{
	uint32_t earlier = MAP_NUMBER(map_get(&graph->last_run_at_base, base));
	uint32_t depth = earlier ? graph->runs.items[earlier - 1].depth + 1 : 1;
	if (depth > MAX_CHAIN)
		return false;
	*array_add(&graph->runs) =
		(struct heap_run){ .base = base, .earlier = earlier, .depth = depth };
	must_put(&graph->last_run_at_base, base, MAP_VALUE(graph->runs.count));
	return true;
}

bool heap_graph_add_object(struct heap_graph *graph, uint64_t address,
			   const struct heap_object *object)
{
	bool continues = graph->object_count && address > graph->last_address &&
			 base_of(address) == base_of(graph->last_address);
	if (!continues && !start_run(graph, base_of(address)))
		return false;
	struct heap_run *run = &graph->runs.items[graph->runs.count - 1];
	unsigned word = bit_of(address) / 64;
	if (!run->starts[word])
		run->first_of_word[word] = graph->object_count;
	run->starts[word] |= UINT64_C(1) << bit_of(address) % 64;
	graph->last_address = address;
	graph->object_count++;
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

uint32_t heap_graph_find(const struct heap_graph *graph, uint64_t address)
{
	unsigned word = bit_of(address) / 64;
	uint64_t bit = UINT64_C(1) << bit_of(address) % 64;
	uint32_t number = MAP_NUMBER(map_get(&graph->last_run_at_base, base_of(address)));
	while (number) {
		const struct heap_run *run = &graph->runs.items[number - 1];
		if (run->starts[word] & bit)
			return run->first_of_word[word] +
			       __builtin_popcountll(run->starts[word] & (bit - 1));
		number = run->earlier;
	}
	return HEAP_NO_OBJECT;
}

size_t heap_run_addresses(const struct heap_run *run, uint64_t addresses[HEAP_RUN_MAX_OBJECTS])
{
	size_t count = 0;
	for (uint64_t word = 0; word < HEAP_RUN_WORDS; word++)
		for (uint64_t bits = run->starts[word]; bits; bits &= bits - 1)
			addresses[count++] =
				run->base + (word * 64 + __builtin_ctzll(bits)) * ALIGNMENT;
	return count;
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
