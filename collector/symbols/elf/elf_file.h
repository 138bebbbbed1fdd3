// What naming needs of a 64-bit ELF file's headers.
#pragma once

#include <elf.h>

#include "collector/symbols/file_part.h"

#define ELF_MAX_SEGMENTS 16
#define ELF_MAX_BUILD_ID 64
#define ELF_STUB_SECTIONS 4
#define ELF_RELOCATION_SECTIONS 2

struct elf_segment {
	uint64_t address, file_offset, size;
	bool executable, writable;
};

struct elf_symbol_table {
	struct file_part entries, names;
};

struct elf_stubs {
	struct file_part code;
	uint64_t address, entry_size;
};

// Parts that the file lacks are empty.
struct elf_file {
	struct file_part file;
	struct elf_segment segments[ELF_MAX_SEGMENTS];
	unsigned segment_count;
	char build_id[2 * ELF_MAX_BUILD_ID + 1]; // Hexadecimal.
	char debug_link[256];
	uint32_t debug_link_crc;
	struct elf_symbol_table symbols, dynamic_symbols;
	struct elf_stubs stubs[ELF_STUB_SECTIONS]; // The procedure linkage tables.
	struct file_part relocations[ELF_RELOCATION_SECTIONS];
	struct file_part frame_index; // .eh_frame_hdr
	uint64_t frame_index_address;
};

// False unless the file is 64-bit, little-endian ELF.
bool elf_read_header(struct file_part file, Elf64_Ehdr *head);
// `file` is a whole file. False if it is no such ELF file. There is nothing to release.
bool elf_file_open(struct elf_file *elf, struct file_part file);
bool elf_file_address_of(const struct elf_file *elf, uint64_t file_offset, uint64_t *address);
// Appends Universal.System's SymbolMetadata for a mapping from `file_offset`.
void elf_file_append_symbol_metadata(const struct elf_file *elf, uint64_t file_offset,
				     struct buffer *json);
// Leaves the build id among some notes in `hex`, if there is one.
void elf_read_build_id(struct cursor notes, char hex[2 * ELF_MAX_BUILD_ID + 1]);
