// The functions of one ELF symbol table, by address. Each takes twelve bytes; their names stay in
// the file.
#pragma once

#include "collector/base/memory.h"
#include "collector/symbols/elf/elf_file.h"

#define ELF_MAX_FUNCTIONS (1u << 20)

struct elf_function {
	uint32_t start, size; // The start counts from the table's base.
	uint32_t entry; // Its place in the symbol table.
};

// All zeros is an empty one. Release `functions` with array_deinit.
struct elf_symbols {
	struct elf_symbol_table table;
	uint64_t base;
	ARRAY(struct elf_function) functions;
};

struct extent {
	uint64_t start, size;
};

// `table` is that of `elf` or of its debug file.
void elf_symbols_init(struct elf_symbols *symbols, const struct elf_file *elf,
		      struct elf_symbol_table table);
// Appends the name of the function around the address: among several, the most public one.
bool elf_symbols_find(const struct elf_symbols *symbols, uint64_t address, struct extent *code,
		      struct buffer *name);
// Appends the name of any entry of a table.
bool elf_symbol_table_append_name(struct elf_symbol_table table, uint32_t entry,
				  struct buffer *name);
