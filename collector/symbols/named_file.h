// The names in one file that processes map: an ELF file, a ReadyToRun image, or a single-file
// program, which is both. Tables are built when they are first needed.
#pragma once

#include "collector/symbols/elf/elf_symbols.h"
#include "collector/symbols/managed/pe.h"

#define NAMED_FILE_MAX_INDEX (8 * MIB) // Of the ReadyToRun images in one file.

struct named_file;

// One use of the file. No descriptor of it is kept between uses.
struct file_use {
	int fd;
	const char *path; // As the process sees it.
	// Opens a regular file as the process would, or returns -1.
	int (*open)(const struct file_use *use, const char *path);
	// Optional. Opens the file of that name that the process has mapped, or returns -1.
	int (*open_mapped)(const struct file_use *use, const char *name);
};

// All zeros is an empty one.
struct function_name {
	struct extent code; // In the file.
	struct buffer name;
	struct buffer assembly;
	bool managed;
	uint32_t token; // Of a managed method whose assembly names a PDB; else 0.
	uint8_t pdb_id[PE_PDB_ID_SIZE];
};

void function_name_deinit(struct function_name *function);

// A file of any other kind, or a damaged one, names nothing.
struct named_file *named_file_create(const struct file_use *use);
void named_file_destroy(struct named_file *file); // Accepts NULL.
size_t named_file_memory(const struct named_file *file);

// `function` must be empty.
bool named_file_find(struct named_file *file, const struct file_use *use, uint64_t offset,
		     struct function_name *function);
// Where in the file the native function around the offset lies, whether or not it has a name.
bool named_file_find_extent(struct named_file *file, const struct file_use *use, uint64_t offset,
			    struct extent *code);
// How far r2r_find_trap_cell lies from the byte at an offset, once that image is loaded; 0 if the
// offset is in no image that has one.
int64_t named_file_find_trap_cell(struct named_file *file, const struct file_use *use,
				  uint64_t offset);
// For a mapping of that part of the file: appends its SymbolMetadata, if it has any, and returns
// its build id or "".
const char *named_file_describe(struct named_file *file, const struct file_use *use,
				struct extent mapped, struct buffer *json);
