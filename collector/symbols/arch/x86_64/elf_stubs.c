#include "collector/symbols/elf/elf_symbols.h"

#define STUB_SIZE 16
#define SHORT_STUB_SIZE 8
#define RELOCATIONS_A_READ 1024
#define MAX_RELOCATIONS_SIZE (4 * MIB)

static bool skip_bytes(struct cursor *c, const char *bytes)
{
	struct cursor ahead = *c;
	if (!span_equals(cursor_span(&ahead, strlen(bytes)), bytes))
		return false;
	*c = ahead;
	return true;
}

// The address of the pointer that a stub jumps through, or 0.
static uint64_t read_slot(const struct elf_stubs *stubs, struct extent stub)
{
	uint8_t storage[STUB_SIZE];
	struct cursor c =
		file_part_read(stubs->code, stub.start - stubs->address, storage, stub.size);
	skip_bytes(&c, "\xf3\x0f\x1e\xfa"); // endbr64
	skip_bytes(&c, "\xf2"); // bnd
	if (!skip_bytes(&c, "\xff\x25")) // jmp *displacement(%rip)
		return 0;
	int32_t displacement = (int32_t)cursor_le32(&c);
	return c.failed ? 0 : stub.start + c.offset + (uint64_t)(int64_t)displacement;
}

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
		if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE)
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
		uint64_t size = stubs->entry_size == SHORT_STUB_SIZE ? SHORT_STUB_SIZE : STUB_SIZE;
		*code = (struct extent){ address - (address - stubs->address) % size, size };
		if (!append_target(elf, symbols, read_slot(stubs, *code), name))
			return false;
		buffer_puts(name, "@plt");
		return true;
	}
	return false;
}
