// A heap dump as a graph in memory: 12 bytes for each node, and 4 for each reference.
// Besides objects, its nodes are labels, which stand for the roots.
#pragma once

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

#define DUMP_NONE UINT32_MAX
#define DUMP_MAX_NODES 300000000

// A type as a .gcdump file has it.
struct stored_type {
	char *name;
	char *full_name; // With the classes around it, where braid knew them; else NULL.
	const char *module; // May be NULL.
	int32_t size; // Of each node that states none of its own.
};

// The graph as a .gcdump file has it. Nothing in it is trusted.
struct stored_graph {
	const struct stored_type *types;
	size_t type_count;
	struct span blob; // For each node: its type, perhaps its size, and its children.
	struct span offsets; // Of each node in the blob. If empty, they follow `first_offset`.
	size_t first_offset;
	uint32_t count, root;
	bool by_braid; // Then each value of a dependent handle is also a child of its key.
	bool has_full_names;
	bool plain_names; // Name types as dotnet-gcdump does, to compare with a dump of its.
};

// The roots are in the order in which paths prefer them.
enum node_role {
	NODE_OBJECT,
	NODE_STATIC,
	NODE_HANDLE,
	NODE_LOCAL,
	NODE_OTHER_ROOT,
	NODE_DEPENDENT,
	NODE_FINALIZER,
	NODE_UNROOTED, // Heads the objects that no root reaches.
	NODE_GAP, // Stands for steps of a path that are left out.
	NODE_OUTSIDE, // An address that lies outside the heap.
	NODE_MISSING, // An object that is referred to, and that the dump lacks.
};

struct dump_amount {
	uint64_t count, bytes, retained;
};

// One for each name and module. The classes of size that a file has are joined.
struct dump_type {
	char *name, *module; // The module's file name, or "".
	enum node_role role;
	struct dump_amount now, before;
	struct dump_amount waiting, waiting_before; // Of an async method's objects.
};

// All zeros is an empty one.
struct heap_dump {
	ARRAY(struct dump_type) types;
	struct map type_by_hash;
	bool by_braid, has_full_names;

	uint32_t count, root;
	uint32_t *type_of, *size_of;
	uint32_t *first_edge; // One more than there are nodes.
	uint32_t *edges;
};

struct error *heap_dump_build(struct heap_dump *dump, const struct stored_graph *stored);
void heap_dump_drop_graph(struct heap_dump *dump); // Keeps the types.
void heap_dump_deinit(struct heap_dump *dump);
// Finds a type, or adds it. Earlier ones may move.
uint32_t heap_dump_type(struct heap_dump *dump, const char *name, const char *module,
			enum node_role role);

// Zeroed, for a number for each node, and in huge pages where those can be had. Use free().
uint32_t *node_array(size_t count);

static inline const struct dump_type *node_type(const struct heap_dump *dump, uint32_t node)
{
	return &dump->types.items[dump->type_of[node]];
}

#define node_for_each_edge(edge, dump, node)                                        \
	for (uint32_t *edge = (dump)->edges + (dump)->first_edge[node],             \
		      *edge##_end = (dump)->edges + (dump)->first_edge[(node) + 1]; \
	     (edge) < edge##_end; (edge)++)

// A bit for each node. Unlike an array of numbers, it fits the CPU's cache.
#define node_set_new(count) must_new_array(uint64_t, (count) / 64 + 1)

static inline bool node_set_has(const uint64_t *set, uint32_t node)
{
	return set[node / 64] >> node % 64 & 1;
}

// False if it was there already.
static inline bool node_set_add(uint64_t *set, uint32_t node)
{
	bool fresh = !node_set_has(set, node);
	set[node / 64] |= UINT64_C(1) << node % 64;
	return fresh;
}
