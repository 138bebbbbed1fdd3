// The dominator tree. One node dominates another if every path from the root to that one passes
// through it. A node retains all that it dominates, itself included.
#pragma once

#include "collector/analysis/heap/retention/roots.h"

struct dominators {
	uint32_t *parent; // Of each node; DUMP_NONE for the root, and where no root reaches.
	uint32_t *order; // All nodes, each followed by those that it dominates.
	uint32_t *end; // For each place in `order`, the place after the last of those.
};

// Takes 20 bytes for each node and at most 4 for each reference, and keeps 12 for each node.
void dominators_find(struct dominators *tree, const struct heap_dump *dump,
		     const struct heap_roots *roots);
void dominators_deinit(struct dominators *tree);
// For each class of nodes, the bytes that one of its members or another retains. Use free().
uint64_t *dominators_retained(const struct dominators *tree, const struct heap_dump *dump,
			      const uint32_t *class_of, size_t class_count);
