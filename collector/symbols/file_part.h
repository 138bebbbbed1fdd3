// A run of bytes in an open file, read on demand. A target's files are never mapped: it could
// truncate one under us, and the pages would count as our memory.
#pragma once

#include "nettrace/base/buffer.h"

// All zeros is an empty one, of which every read fails.
struct file_part {
	// Borrowed. The owner may close the file between uses, and open it again.
	const int *fd;
	uint64_t offset, size;
};

struct file_part file_part_of(const int *fd); // All of a regular file; else empty.
// Empty unless all of it lies within the part.
struct file_part file_part_slice(struct file_part part, uint64_t offset, uint64_t size);

// A cursor over `size` bytes read into `storage`; it has failed if they are not all there.
struct cursor file_part_read(struct file_part part, uint64_t offset, void *storage, size_t size);
// The same, but with fewer bytes where the part ends.
struct cursor file_part_read_some(struct file_part part, uint64_t offset, void *storage,
				  size_t size);
// Copies one entry of the table at `offset`. False if it is not all there.
bool file_part_read_nth(struct file_part part, uint64_t offset, size_t index, void *entry,
			size_t size);
// The whole part, replacing the contents of `storage`; it has failed beyond `max_size`.
struct cursor file_part_load(struct file_part part, size_t max_size, struct buffer *storage);

#define FILE_STRING_MAX 4096
// Appends a NUL-terminated string. False if it is cut, or longer than FILE_STRING_MAX.
bool file_part_append_string(struct file_part part, uint64_t offset, struct buffer *out);
