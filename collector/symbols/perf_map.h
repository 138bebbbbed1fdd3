// The /tmp/perf-PID.map in which Node, Python, the JVM and others list the code that they
// generate: lines of "START SIZE name", of which later ones replace earlier ones.
#pragma once

#include "collector/model/ranges.h"
#include "collector/symbols/file_part.h"

#define PERF_MAP_MAX_ENTRIES 100000

struct perf_map_entry {
	struct range range;
	uint64_t name_offset; // In the file.
	uint16_t name_size;
	struct perf_map_entry *older, *newer;
};

// All zeros is an empty one. Past PERF_MAP_MAX_ENTRIES, the oldest are forgotten.
struct perf_map {
	struct ranges entries;
	struct perf_map_entry *oldest, *newest;
	size_t count;
	uint64_t read_size;
	bool in_long_line;
};

typedef void perf_map_listener(void *context, const struct perf_map_entry *added);

// Reads whole lines that were added since the last call, a few MiB of them at most.
// Returns whether it has reached the end.
bool perf_map_update(struct perf_map *map, struct file_part file, perf_map_listener *listener,
		     void *context);
void perf_map_deinit(struct perf_map *map);
const struct perf_map_entry *perf_map_find(const struct perf_map *map, uint64_t address);
struct span perf_map_name(const struct perf_map_entry *entry, struct file_part file,
			  struct buffer *storage);
