// What the ELF, ReadyToRun and bundle harnesses share.
#pragma once

#include <fcntl.h>

#include "collector/symbols/named_file.h"
#include "tests/fuzz/seeds.h"
#include "tests/unit/memory_file.h"

#define LOOKUPS 48

// Whatever other file the input asks for, it gets itself.
static inline int open_same(const struct file_use *use, const char *path)
{
	return fcntl(use->fd, F_DUPFD_CLOEXEC, 0);
}

static inline void walk_named_file(const uint8_t *data, size_t size)
{
	scoped_fd int fd = memory_file(data, size);
	struct file_use use = { .fd = fd, .path = "/app/input", .open = open_same };
	struct named_file *file = named_file_create(&use);
	scoped_buffer struct buffer json = { 0 };
	named_file_describe(file, &use, (struct extent){ size / 4, size / 2 }, &json);
	named_file_find_trap_cell(file, &use, size / 2);
	for (uint64_t offset = 0; offset < size; offset += size / LOOKUPS + 1) {
		scoped(function_name_deinit) struct function_name function = { 0 };
		if (named_file_find(file, &use, offset, &function) &&
		    offset - function.code.start >= function.code.size)
			abort();
		if (named_file_find_extent(file, &use, offset, &function.code) &&
		    offset - function.code.start >= function.code.size)
			abort();
	}
	named_file_destroy(file);
}

static inline void load_seed(const char *path, struct buffer *out)
{
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	out->size = file_part_load(file_part_of(&fd), MIB, out).size;
	if (!out->size) {
		fprintf(stderr, "%s is missing: run scripts/setup\n", path);
		abort();
	}
}
