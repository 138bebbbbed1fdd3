#include "collector/symbols/perf_map.h"

#include <ctype.h>

#include "collector/base/memory.h"

#define CHUNK_SIZE (32 * KIB)
#define MAX_CHUNKS_AN_UPDATE 256

static struct perf_map_entry *entry_of(struct range *range)
{
	return range ? CONTAINER_OF(range, struct perf_map_entry, range) : NULL;
}

static void remove_entry(struct perf_map *map, struct perf_map_entry *entry)
{
	ranges_remove(&map->entries, &entry->range);
	*(entry->older ? &entry->older->newer : &map->oldest) = entry->newer;
	*(entry->newer ? &entry->newer->older : &map->newest) = entry->older;
	map->count--;
	free(entry);
}

static void add_entry(struct perf_map *map, struct perf_map_entry value)
{
	for (struct range *old;
	     (old = ranges_first_overlap(&map->entries, value.range.start, value.range.end));)
		remove_entry(map, entry_of(old));
	if (map->count == PERF_MAP_MAX_ENTRIES)
		remove_entry(map, map->oldest);
	struct perf_map_entry *entry = must_new(struct perf_map_entry);
	*entry = value;
	entry->older = map->newest;
	*(map->newest ? &map->newest->newer : &map->oldest) = entry;
	map->newest = entry;
	map->count++;
	ranges_insert(&map->entries, &entry->range);
}

// A hexadecimal number, with or without "0x", and the blank after it.
static uint64_t read_hex(struct cursor *line)
{
	uint64_t value = 0;
	unsigned digits = 0;
	for (uint8_t c; (c = cursor_u8(line)) != ' ' && !line->failed; digits++) {
		if (c == 'x' && digits == 1 && !value)
			continue;
		line->failed = !isxdigit(c) || value >> 60;
		value = value << 4 | (isdigit(c) ? c - '0' : (c | 0x20) - 'a' + 10);
	}
	line->failed |= !digits;
	return value;
}

static bool add_line(struct perf_map *map, struct cursor line)
{
	uint64_t start = read_hex(&line);
	uint64_t end = start + read_hex(&line);
	if (!cursor_left(&line) || end <= start)
		return false;
	add_entry(map, (struct perf_map_entry){
			       .range = { .start = start, .end = end },
			       .name_offset = map->read_size + line.offset,
			       .name_size = (uint16_t)min_u64(cursor_left(&line), FILE_STRING_MAX),
		       });
	return true;
}

static void read_lines(struct perf_map *map, struct cursor chunk, perf_map_listener *listener,
		       void *context)
{
	const uint8_t *end;
	while ((end = memchr(chunk.data + chunk.offset, '\n', cursor_left(&chunk)))) {
		struct cursor line = cursor_sub(&chunk, (size_t)(end - chunk.data) - chunk.offset);
		cursor_u8(&chunk);
		if (!map->in_long_line && add_line(map, line))
			listener(context, map->newest);
		map->in_long_line = false;
		map->read_size += line.size + 1;
	}
	if (cursor_left(&chunk) == CHUNK_SIZE) {
		map->in_long_line = true;
		map->read_size += CHUNK_SIZE;
	}
}

bool perf_map_update(struct perf_map *map, struct file_part file, perf_map_listener *listener,
		     void *context)
{
	if (file.size < map->read_size)
		perf_map_deinit(map);
	uint8_t storage[CHUNK_SIZE];
	for (int i = 0; i < MAX_CHUNKS_AN_UPDATE; i++) {
		struct cursor chunk =
			file_part_read_some(file, map->read_size, storage, CHUNK_SIZE);
		if (!chunk.failed)
			read_lines(map, chunk, listener, context);
		if (chunk.size < CHUNK_SIZE)
			return !chunk.failed || map->read_size >= file.size;
	}
	return false;
}

void perf_map_deinit(struct perf_map *map)
{
	for (struct perf_map_entry *entry = map->oldest, *next; entry; entry = next) {
		next = entry->newer;
		free(entry);
	}
	*map = (struct perf_map){ 0 };
}

const struct perf_map_entry *perf_map_find(const struct perf_map *map, uint64_t address)
{
	return entry_of(ranges_find(&map->entries, address));
}

struct span perf_map_name(const struct perf_map_entry *entry, struct file_part file,
			  struct buffer *storage)
{
	struct cursor c =
		file_part_load(file_part_slice(file, entry->name_offset, entry->name_size),
			       FILE_STRING_MAX, storage);
	return cursor_span(&c, c.size);
}
