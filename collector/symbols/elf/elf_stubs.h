// The linker's stubs for calls to other libraries, which have no symbols.
#pragma once

#include "collector/symbols/elf/elf_symbols.h"

// Appends "name@plt" if the address is in one.
bool elf_stubs_find(const struct elf_file *elf, const struct elf_symbols *symbols, uint64_t address,
		    struct extent *code, struct buffer *name);
// The address of the pointer that the stub around `address` jumps through, or 0. Each architecture
// has its own implementation.
uint64_t elf_stub_read(const struct elf_stubs *stubs, uint64_t address, struct extent *stub);
