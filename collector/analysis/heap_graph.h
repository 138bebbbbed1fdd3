// The objects of a heap and their references, in about 15 bytes an object.
//
// Only the addresses are kept as an array. The rest is packed into varints, to be read once from
// front to back. A runtime walks each region of its heap in the order of addresses, so an address
// is found by its page and then by bisection, with no table entry for each object.
#pragma once

#include "collector/record/memory.h"

#define HEAP_NO_OBJECT UINT32_MAX

// Objects that follow each other within one page, at rising addresses.
struct heap_run {
	uint32_t first, count;
	uint32_t earlier; // The number, from 1, of another run in the same page; else 0.
	uint32_t depth; // How many runs that chain has.
};

// All zeros is an empty graph.
struct heap_graph {
	ARRAY(uint64_t) addresses; // By object number.
	struct buffer objects, references;
	uint64_t reference_count, last_reference;
	ARRAY(struct heap_run) runs;
	struct map last_run_of_page;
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

struct heap_reading {
	struct cursor objects, references;
	uint64_t last_reference;
};

struct heap_reading heap_graph_read(const struct heap_graph *graph);
struct heap_object heap_read_object(struct heap_reading *reading);
uint64_t heap_read_reference(struct heap_reading *reading);
