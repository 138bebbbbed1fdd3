// A runtime names a nested type without the classes around it, and a static field without its
// class. This finds both in the metadata of the target's assemblies.
#pragma once

#include "collector/analysis/heap/walk.h"

struct assembly_opener {
	// Opens a regular file as the target would, or returns -1.
	int (*open)(void *context, const char *path);
	void *context;
	uint64_t deadline_ns; // After which no further file is read.
};

// Sets `full_name` of types and `owner` of static fields, where they are certain. Types that then
// still have one name in one module get a number in their full names.
void heap_walk_find_full_names(struct heap_walk *walk, const struct assembly_opener *opener);
