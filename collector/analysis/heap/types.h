// The types of a heap dump, by the runtime's ids, with their modules and totals.
#pragma once

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

#define HEAP_MAX_TYPES 4000000

struct heap_type {
	uint64_t id, module_id;
	char *name; // As PerfView shows it: "List<System.String>". NULL until the runtime has said.
	char *full_name; // With the classes around it, if it is nested and they are known.
	uint32_t token; // In its module's metadata.
	uint64_t element_id; // Of an array; else 0.
	uint64_t count, bytes;
};

struct heap_module {
	char *path;
	uint8_t pdb_id[16]; // All zeros if it has none.
};

// All zeros is an empty table.
struct heap_types {
	ARRAY(struct heap_type) list;
	ARRAY(struct heap_module) modules; // In the runtime's order.
	struct map indexes, module_indexes; // From ids to places, from 1.
};

// A row for each name and module that has objects, the one with the most bytes first. Nested
// types that would have one name have their full names.
struct heap_totals {
	struct heap_total {
		char *name, *module; // The module's file name, or "".
		const char *full_name; // Only while they are added up.
		uint64_t count, bytes;
	} * items;
	size_t count, capacity;
};

void heap_types_deinit(struct heap_types *types);
// The place of a type in `list`, to which it is added if it is new.
uint32_t heap_types_index(struct heap_types *types, uint64_t id);
struct heap_type *heap_types_set_name(struct heap_types *types, uint64_t id, uint64_t module_id,
				      struct span utf16_name);
void heap_types_set_module(struct heap_types *types, uint64_t module_id, struct span utf16_path,
			   struct span pdb_id);
// The path of a type's module, or NULL.
const char *heap_types_module(const struct heap_types *types, const struct heap_type *type);

void heap_types_total(const struct heap_types *types, struct heap_totals *totals);
void heap_totals_deinit(struct heap_totals *totals);
