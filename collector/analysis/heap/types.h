// The types of a heap dump, by the runtime's ids, with their modules and totals.
#pragma once

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

#define HEAP_MAX_TYPES 4000000

struct heap_type {
	uint64_t id, module_id;
	char *name; // As PerfView shows it: "List<System.String>". NULL until the runtime has said.
	uint64_t count, bytes;
};

// All zeros is an empty table.
struct heap_types {
	ARRAY(struct heap_type) list;
	struct map indexes, module_paths;
};

// A row for each name and module that has objects, the one with the most bytes first.
struct heap_totals {
	struct heap_total {
		char *name, *module; // The module's file name, or "".
		uint64_t count, bytes;
	} * items;
	size_t count, capacity;
};

void heap_types_deinit(struct heap_types *types);
// The place of a type in `list`, to which it is added if it is new.
uint32_t heap_types_index(struct heap_types *types, uint64_t id);
void heap_types_set_name(struct heap_types *types, uint64_t id, uint64_t module_id,
			 struct span utf16_name);
void heap_types_set_module(struct heap_types *types, uint64_t module_id, struct span utf16_path);
// The path of a type's module, or NULL.
const char *heap_types_module(const struct heap_types *types, const struct heap_type *type);

void heap_types_total(const struct heap_types *types, struct heap_totals *totals);
void heap_totals_deinit(struct heap_totals *totals);
