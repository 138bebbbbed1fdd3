// Groups a heap's objects by how they are reached. Each object has one path: the shortest from
// the most telling kind of root. Objects whose paths have the same types make a group, and the
// groups make a tree. A list or a tree of objects is folded into its first few steps.
#pragma once

#include "collector/analysis/heap/retention/dominators.h"

#define PATH_TOP 0 // The group above the roots.
#define PATH_MAX_DEPTH 60

struct path_group {
	uint32_t type, depth;
	uint32_t parent; // It has a lower index.
	uint32_t first_child, next_sibling; // Or 0.
	uint32_t shared; // How many members can be reached without the step before them too.
	struct dump_amount now, before;
	uint64_t reached, reached_before; // The bytes of this group and of all under it.
};

// All zeros is an empty one.
struct heap_paths {
	ARRAY(struct path_group) groups;
	struct map steps; // From a group and a type to the group, from 1, that they lead to.
	uint32_t *group_of; // Of each node.
};

void heap_paths_find(struct heap_paths *paths, struct heap_dump *dump,
		     const struct heap_roots *roots, const struct dominators *tree);
void heap_paths_deinit(struct heap_paths *paths);
uint32_t heap_paths_child(const struct heap_paths *paths, uint32_t parent, uint32_t type); // Or 0.
bool heap_paths_is_within(const struct heap_paths *paths, uint32_t group, uint32_t ancestor);

#define path_for_each_child(child, paths, group)                               \
	for (uint32_t child = (paths)->groups.items[group].first_child; child; \
	     (child) = (paths)->groups.items[child].next_sibling)
