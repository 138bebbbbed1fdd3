#include "collector/symbols/elf/elf_stubs.h"

#include "arch_symbols.h"

#define RELOCATIONS_A_READ 1024
#define MAX_RELOCATIONS_SIZE (4 * MIB)

static bool find_relocation(struct file_part relocations, uint64_t slot, Elf64_Rela *found)
{
	uint8_t storage[RELOCATIONS_A_READ * sizeof(Elf64_Rela)];
	for (uint64_t at = 0; at < min_u64(relocations.size, MAX_RELOCATIONS_SIZE);
	     at += sizeof(storage)) {
		struct cursor c = file_part_read_some(relocations, at, storage, sizeof(storage));
		while (cursor_left(&c) >= sizeof(Elf64_Rela)) {
			cursor_copy(&c, found, sizeof(*found));
			if (found->r_offset == slot)
				return true;
		}
	}
	return false;
}

static bool append_target(const struct elf_file *elf, const struct elf_symbols *symbols,
			  uint64_t slot, struct buffer *name)
{
	for (size_t i = 0; slot && i < ELF_RELOCATION_SECTIONS; i++) {
		Elf64_Rela relocation;
		struct extent resolver;
		if (!find_relocation(elf->relocations[i], slot, &relocation))
			continue;
		// An IFUNC's relocation has no symbol, so the name is that of its resolver.
		if (ELF64_R_TYPE(relocation.r_info) == ELF_RELOCATION_INDIRECT)
			return elf_symbols_find(symbols, (uint64_t)relocation.r_addend, &resolver,
						name);
		return elf_symbol_table_append_name(elf->dynamic_symbols,
						    ELF64_R_SYM(relocation.r_info), name);
	}
	return false;
}

bool elf_stubs_find(const struct elf_file *elf, const struct elf_symbols *symbols, uint64_t address,
		    struct extent *code, struct buffer *name)
{
	for (const struct elf_stubs *stubs = elf->stubs; stubs < elf->stubs + ELF_STUB_SECTIONS;
	     stubs++) {
		if (address - stubs->address >= stubs->code.size)
			continue;
		if (!append_target(elf, symbols, elf_stub_read(stubs, address, code), name))
			return false;
		buffer_puts(name, "@plt");
		return true;
	}
	return false;
}
