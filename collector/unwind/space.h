// The executable memory of one process, as the unwinder needs it. One thread only.
#pragma once

#include "collector/symbols/module_store.h"

struct code_mapping {
	struct range range;
	uint64_t file_offset;
	struct module_file *file; // NULL if the code is to be had only from the process's memory.
	// The rules of this code are cached under its owner: the file, or else the process.
	uint64_t owner;
};

struct unwind_space {
	uint32_t pid;
	uint64_t owner;
	struct ranges mappings;
	size_t mapping_count;
	int memory_fd;
	bool memory_refused;
};

// `serial` is above 0 and never used again. The parent, whose mappings are copied, may be NULL.
struct unwind_space *unwind_space_create(uint32_t pid, uint64_t serial,
					 const struct unwind_space *parent);
void unwind_space_destroy(struct unwind_space *space, uint64_t time_ns); // Accepts NULL.
// Replaces what the mapping overlaps, and takes over the reference to the file, which may be NULL.
void unwind_space_map(struct unwind_space *space, const struct mapping_info *info,
		      struct module_file *file, uint64_t time_ns);
// A borrowed descriptor of the process's memory, or -1.
int unwind_space_memory(struct unwind_space *space);

static inline const struct code_mapping *unwind_space_find(const struct unwind_space *space,
							   uint64_t address)
{
	return (const struct code_mapping *)ranges_find(&space->mappings, address);
}
