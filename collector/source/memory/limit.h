// The memory limit that a process is closest to, and what counts against it.
#pragma once

#include "collector/record/builtin.h"
#include "nettrace/base/map.h"

// Where a process's cgroup is. All zeros is a place that is not known, and leaves the machine.
struct limit_place {
	char *directory, *path; // "/sys/fs/cgroup/shop/cart" and "/shop/cart"
};

// Of the machine or of a cgroup. All zeros if it has no limit.
struct memory_usage {
	uint64_t limit, version, used, anonymous, tmpfs, page_cache;
};

// Processes share the machine and most cgroups, so what was read serves for some milliseconds.
// All zeros is empty.
struct limit_cache {
	uint64_t expiry_ns;
	struct memory_usage machine;
	struct map usages; // Of cgroups, by a hash of the directory.
};

void limit_cache_deinit(struct limit_cache *cache);
void limit_place_find(struct limit_place *place, uint32_t pid); // Replaces what it had.
void limit_place_deinit(struct limit_place *place);
// Sets the reading's limit and what goes with it. Its `limit_cgroup` borrows from the place.
void limit_read(const struct limit_place *place, struct limit_cache *cache,
		struct memory_reading *reading);
