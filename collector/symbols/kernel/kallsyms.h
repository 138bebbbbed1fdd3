// The functions in /proc/kallsyms. It gives no sizes, so each ends where the next symbol starts.
#pragma once

#include "collector/base/memory.h"

struct kernel_symbol {
	uint64_t start;
	uint32_t name, module; // Offsets in `text`. No name marks only the end of a function.
};

// All zeros is an empty one.
struct kallsyms {
	ARRAY(struct kernel_symbol) symbols;
	struct buffer text;
	uint64_t text_start, text_end; // Of the kernel itself; 0 where addresses are hidden.
};

struct kernel_function {
	uint64_t start, end; // The end is UINT64_MAX for the last of all.
	const char *name;
	const char *module; // "" for the kernel itself, else "[ext4]", "[bpf]", ...
};

// Replaces the contents.
void kallsyms_read(struct kallsyms *table, FILE *file);
void kallsyms_deinit(struct kallsyms *table);
// The strings hold until the next kallsyms_read.
bool kallsyms_find(const struct kallsyms *table, uint64_t address, struct kernel_function *found);
