// The objects of a heap and their references, in about 4 bytes for each.
//
// A runtime walks each region of its heap in the order of addresses. So a bitmap of where objects
// start in a page gives both an object's address and, by counting bits, its number, from tables
// small enough for the CPU's cache. The rest is packed into varints, to be read from front to back.
#pragma once

#include "collector/base/memory.h"

#define HEAP_NO_OBJECT UINT32_MAX

#define HEAP_RUN_WORDS 8
#define HEAP_RUN_MAX_OBJECTS (HEAP_RUN_WORDS * 64)

// Objects that follow each other within one page, at rising addresses.
struct heap_run {
	uint64_t base; // Bit n of `starts` stands for base + 8 * n.
	uint32_t earlier; // The number, from 1, of another run with this base; else 0.
	uint32_t depth; // How many runs that chain has.
	uint32_t first_of_word[HEAP_RUN_WORDS]; // The number of each word's first object.
	uint64_t starts[HEAP_RUN_WORDS];
};

// All zeros is an empty graph.
struct heap_graph {
	uint32_t object_count;
	uint64_t last_address;
	struct buffer objects, references;
	uint64_t reference_count, last_reference;
	ARRAY(struct heap_run) runs;
	struct map last_run_at_base;
};

struct heap_object {
	uint32_t type;
	uint64_t size, reference_count;
};

void heap_graph_deinit(struct heap_graph *graph);
// False if no heap could hold it, because its page is crowded with objects that overlap.
MUST_USE bool heap_graph_add_object(struct heap_graph *graph, uint64_t address,
				    const struct heap_object *object);
// References belong to the objects in order, each taking as many as it said.
void heap_graph_add_reference(struct heap_graph *graph, uint64_t target);
uint32_t heap_graph_find(const struct heap_graph *graph, uint64_t address);
// Returns their count. Run after run, these are the objects in the order of their numbers.
size_t heap_run_addresses(const struct heap_run *run, uint64_t addresses[HEAP_RUN_MAX_OBJECTS]);

struct heap_reference {
	uint64_t address;
	uint32_t object; // What heap_graph_find gives for it.
};

struct heap_reading {
	const struct heap_graph *graph;
	struct cursor objects, references;
	uint64_t last_reference;
	struct heap_reference batch[64];
	size_t batch_left;
};

struct heap_reading heap_graph_read(const struct heap_graph *graph);
struct heap_object heap_read_object(struct heap_reading *reading);
void heap_read_batch(struct heap_reading *reading); // The slow half of heap_read_reference.

static inline struct heap_reference heap_read_reference(struct heap_reading *reading)
{
	if (!reading->batch_left)
		heap_read_batch(reading);
	return reading->batch[ARRAY_SIZE(reading->batch) - reading->batch_left--];
}
