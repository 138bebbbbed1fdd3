// Finds the file into which an ELF file's symbols were split off, where gdb would look.
#pragma once

#include "collector/symbols/named_file.h"

// Leaves its descriptor in *fd, or -1, and returns its symbols, which are read through *fd.
struct elf_symbol_table debug_file_open(const struct elf_file *elf, const struct file_use *use,
					int *fd);
