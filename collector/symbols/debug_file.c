#include "collector/symbols/debug_file.h"

#include <fcntl.h>
#include <zlib.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_CHECKSUMMED_SIZE (64 * MIB)

static bool has_checksum(struct file_part file, uint32_t wanted)
{
	if (file.size > MAX_CHECKSUMMED_SIZE)
		return false;
	uint8_t storage[32 * KIB];
	uLong crc = 0;
	for (uint64_t at = 0; at < file.size; at += sizeof(storage)) {
		struct cursor c = file_part_read_some(file, at, storage, sizeof(storage));
		crc = crc32(crc, storage, (uInt)c.size);
	}
	return crc == wanted;
}

// Closes *fd unless it is the debug file of that very build.
static bool accept_file(const struct elf_file *elf, int *fd, struct elf_symbol_table *table)
{
	struct elf_file debug;
	bool matches = elf_file_open(&debug, file_part_of(fd)) && debug.symbols.entries.size &&
		       (*elf->build_id ? strcmp(elf->build_id, debug.build_id) == 0
				       : has_checksum(debug.file, elf->debug_link_crc));
	if (matches)
		*table = debug.symbols;
	else
		close_fd(fd);
	return matches;
}

static bool find_by_build_id(const struct elf_file *elf, const struct file_use *use, int *fd,
			     struct elf_symbol_table *table)
{
	scoped_free char *path = must_format(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug",
					     elf->build_id, elf->build_id + 2);
	*fd = use->open(use, path);
	if (accept_file(elf, fd, table))
		return true;
	// Images rarely carry debug files, but the host may have those of the same build.
	*fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return accept_file(elf, fd, table);
}

static void find_by_link(const struct elf_file *elf, const struct file_use *use, int *fd,
			 struct elf_symbol_table *table)
{
	static const struct {
		const char *above, *below;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" } };
	const char *slash = strrchr(use->path, '/');
	for (size_t i = 0; slash && i < ARRAY_SIZE(places); i++) {
		scoped_free char *path =
			must_format("%s%.*s%s/%s", places[i].above, (int)(slash - use->path),
				    use->path, places[i].below, elf->debug_link);
		*fd = use->open(use, path);
		if (accept_file(elf, fd, table))
			return;
	}
}

struct elf_symbol_table debug_file_open(const struct elf_file *elf, const struct file_use *use,
					int *fd)
{
	struct elf_symbol_table table = { 0 };
	*fd = -1;
	if (!(*elf->build_id && find_by_build_id(elf, use, fd, &table)) && *elf->debug_link)
		find_by_link(elf, use, fd, &table);
	return table;
}
