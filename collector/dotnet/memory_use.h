// What a process uses and may still take, for dumps that must not get it killed.
#pragma once

#include "nettrace/util.h"

struct memory_use {
	uint64_t resident; // 0 if the process cannot be seen.
	uint64_t private; // Anonymous memory, in RAM or swap: more than the live objects of its
			  // heap.
	uint64_t room; // Under its cgroup's limit, and on the machine.
};

struct memory_use memory_use_of(uint32_t pid); // Accepts 0, for a process that cannot be seen.
