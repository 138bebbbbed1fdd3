// What a process uses and may still take, for buffers and dumps that must not get it killed.
#pragma once

#include "collector/base/memory.h"

#define MEMORY_LIMIT_MACHINE 0

struct memory_limit {
	uint64_t id; // The same for all who share it: the inode of its cgroup, or the above.
	uint64_t size;
	uint64_t room; // What is left under it, counting idle file cache as free.
};

struct memory_limits {
	struct memory_limit *items;
	size_t count, capacity;
};

// Appends the limits of a process's cgroup and of its ancestors, and the machine's. False if its
// cgroup cannot be seen, as for a pid of 0.
bool memory_limits_of(uint32_t pid, struct memory_limits *limits);
// The first part of that, from a cgroup's directory in either version.
void memory_limits_of_cgroup(const char *directory, struct memory_limits *limits);

struct memory_use {
	uint64_t resident; // 0 if the process cannot be seen.
	uint64_t private; // Anonymous memory, in RAM or swap: more than its heap's live objects.
	uint64_t room; // Under the tightest of its limits.
};

struct memory_use memory_use_of(uint32_t pid); // Accepts 0, for a process that cannot be seen.
