// The memory limit that a process is closest to, and what counts against it.
#pragma once

#include "collector/record/builtin.h"

// Where a process's cgroup is. All zeros is a place that is not known, and leaves the machine.
struct limit_place {
	char *directory, *path; // "/sys/fs/cgroup/shop/cart" and "/shop/cart"
};

void limit_place_find(struct limit_place *place, uint32_t pid); // Replaces what it had.
void limit_place_deinit(struct limit_place *place);
// Sets the reading's limit and what goes with it. Its `limit_cgroup` borrows from the place.
void limit_read(const struct limit_place *place, struct memory_reading *reading);
