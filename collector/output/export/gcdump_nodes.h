// Turns a heap walk into the graph that a .gcdump file holds.
//
// Nodes are numbered: the objects as they were walked, then the tree of roots, then addresses that
// are referred to but lie outside the walked heap. Names follow dotnet-gcdump's, because PerfView
// groups and ranks by them.
#pragma once

#include "collector/analysis/heap/retention/dump.h"
#include "collector/analysis/heap/walk.h"

struct gcdump_nodes {
	ARRAY(struct stored_type) types; // Their modules are borrowed from the walk.
	// For each node: its type, its size if that differs, and its children, as packed integers.
	struct buffer blob;
	size_t first_offset; // Of node 0. Readers take a node at offset 0 as undefined.
	uint32_t count, root;
	ARRAY(uint64_t) further_addresses; // Of the nodes after the objects.
};

// The walk must have passed heap_walk_check.
void gcdump_nodes_build(const struct heap_walk *walk, struct gcdump_nodes *nodes);
void gcdump_nodes_deinit(struct gcdump_nodes *nodes);
// The graph that reading the file would give.
struct error *gcdump_nodes_to_dump(const struct gcdump_nodes *nodes, struct heap_dump *dump);
// The offset of the node after the one at `offset`.
size_t gcdump_nodes_next(const struct gcdump_nodes *nodes, size_t offset);
