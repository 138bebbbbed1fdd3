#include "collector/analysis/heap/graph.h"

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
	must_be_whole(&graph->objects);
	return true;
}

// Kept as the step from the reference before, with the sign in the lowest bit.
void heap_graph_add_reference(struct heap_graph *graph, uint64_t target)
{
	uint64_t step = target - graph->last_reference;
	buffer_varuint(&graph->references, (step << 1) ^ -(step >> 63));
	must_be_whole(&graph->references);
	graph->last_reference = target;
	graph->reference_count++;
}

static uint32_t last_run_for(const struct heap_graph *graph, uint64_t address)
{
	return MAP_NUMBER(map_get(&graph->last_run_at_base, base_of(address)));
}

static inline uint32_t find_from_run(const struct heap_graph *graph, uint32_t number,
				     uint64_t address)
{
	unsigned word = bit_of(address) / 64;
	uint64_t bit = UINT64_C(1) << bit_of(address) % 64;
	while (number) {
		const struct heap_run *run = &graph->runs.items[number - 1];
		if (run->starts[word] & bit)
			return run->first_of_word[word] +
			       __builtin_popcountll(run->starts[word] & (bit - 1));
		number = run->earlier;
	}
	return HEAP_NO_OBJECT;
}

uint32_t heap_graph_find(const struct heap_graph *graph, uint64_t address)
{
	return find_from_run(graph, last_run_for(graph, address), address);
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
		.graph = graph,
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

// A lookup misses the cache twice. In three passes, the misses of a whole batch overlap.
void heap_read_batch(struct heap_reading *reading)
{
	const struct heap_graph *graph = reading->graph;
	const struct map *map = &graph->last_run_at_base;
	struct heap_reference *batch = reading->batch, *end = batch + ARRAY_SIZE(reading->batch);
	for (struct heap_reference *next = batch; next < end; next++) {
		uint64_t packed = cursor_varuint(&reading->references);
		next->address = reading->last_reference += (packed >> 1) ^ -(packed & 1);
		if (map->count)
			__builtin_prefetch(&map->slots[map_home(map, base_of(next->address))]);
	}
	uint32_t runs[ARRAY_SIZE(reading->batch)];
	for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
		runs[i] = last_run_for(graph, batch[i].address);
		if (!runs[i])
			continue;
		const struct heap_run *run = &graph->runs.items[runs[i] - 1];
		__builtin_prefetch(&run->starts[bit_of(batch[i].address) / 64]);
		__builtin_prefetch(&run->first_of_word[bit_of(batch[i].address) / 64]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(runs); i++)
		batch[i].object = find_from_run(graph, runs[i], batch[i].address);
	reading->batch_left = ARRAY_SIZE(runs);
}
