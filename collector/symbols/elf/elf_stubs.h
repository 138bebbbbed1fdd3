// The linker's stubs through which code calls other libraries. They have no symbols.
#pragma once

#include "collector/symbols/elf/elf_symbols.h"

// Appends "name@plt" if the address is in such a stub.
bool elf_stubs_find(const struct elf_file *elf, const struct elf_symbols *symbols, uint64_t address,
		    struct extent *code, struct buffer *name);
