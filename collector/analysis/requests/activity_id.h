// An EventSource's activity id is a path of numbers, which begins with the path of its parent.
#pragma once

#include "collector/record/record.h"

#define ACTIVITY_MAX_DEPTH 24

// A key for each beginning of the path, the shortest first. None is 0.
struct activity_path {
	uint64_t keys[ACTIVITY_MAX_DEPTH];
	unsigned depth;
};

// Takes the 16 bytes of a GUID. Anything else, and all zeros, is the empty path.
void activity_path_read(struct activity_path *path, struct span guid);
void activity_path_of(struct activity_path *path, const struct record *record); // From its labels.

static inline uint64_t activity_key(const struct activity_path *path)
{
	return path->depth ? path->keys[path->depth - 1] : 0;
}
