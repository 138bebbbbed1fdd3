// The unwind tables of an ELF file, copied into a small ELF image of our own making. libelf and
// libdw then never see a target's headers, nor read more of a file than its tables.
#pragma once

#include "collector/symbols/file_part.h"
#include "collector/unwind/vetting.h"

#define UNWIND_MAX_SEGMENTS 16
#define UNWIND_MAX_TABLE_SIZE (64 * MIB)

struct loaded_part {
	struct file_part bytes;
	uint64_t address;
};

struct unwind_image {
	uint8_t *data; // To be freed with free().
	size_t size;
	struct eh_frame frames; // These two lie within the data.
	struct span index;
	// Where the file is loaded. Their bytes cannot be read any more.
	struct loaded_part segments[UNWIND_MAX_SEGMENTS];
	size_t segment_count;
};

// False if the file has no .eh_frame, is malformed, or is for another architecture.
bool unwind_image_load(struct unwind_image *image, int fd);
// From an offset in the file to the address that its tables use.
bool unwind_image_address(const struct unwind_image *image, uint64_t offset, uint64_t *address);
