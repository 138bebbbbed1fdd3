// Sorts out a dump's roots. A file lists as roots some things that are not, and some roots twice.
#pragma once

#include "collector/analysis/heap/retention/dump.h"

// A label that leads to an object only if nothing else does.
struct spare_root {
	uint32_t label, node;
};

struct heap_roots {
	ARRAY(uint32_t) labels; // The dump's root and the labels under it, the preferred first.
	ARRAY(struct spare_root) spares;
	uint64_t *spare_nodes; // A node_set of those.
	struct map context_statics; // From an object to the type, from 1, of its field's label.
	uint32_t dependent_type; // The label of dependent handles, or DUMP_NONE.
};

// Turns the references that do not count into references of a node to itself.
void heap_roots_find(struct heap_roots *roots, struct heap_dump *dump);
void heap_roots_deinit(struct heap_roots *roots);
