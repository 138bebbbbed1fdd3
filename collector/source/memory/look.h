// Reads one process's memory from /proc, while it runs on.
#pragma once

#include "collector/source/memory/limit.h"
#include "collector/source/memory/touches.h"

// Set the first three members, and zero the rest.
struct watched_memory {
	uint32_t pid;
	uint64_t identity; // As procfs_identity gives it.
	struct limit_cache *limits; // Borrowed.
	struct limit_place place;
	struct touches touches;
	uint64_t arena_heaps, arenas; // When arenas were last counted.
	// Hashes of its totals and its count of faults: at the last glance, and before `looked`.
	uint64_t state, looked_state;
	struct memory_reading looked; // Only what a look adds to a glance is valid.
	uint64_t cost_ns; // About what the last look took of a CPU.
};

void watched_memory_deinit(struct watched_memory *process);
uint64_t memory_resident_now(uint32_t pid); // Cheap; 0 if it is gone.

// These fail, with errno set, for a process that may not be read or does not answer, and with ESRCH
// for one that is ending: what is left of its memory then says nothing.
// Without owners, and without touching the process's memory map.
bool memory_glance(struct watched_memory *process, struct memory_reading *reading);
// With owners. It also appends the steps of touches, of which it follows `room` at most.
bool memory_look(struct watched_memory *process, const struct touch_list *made, size_t room,
		 struct memory_reading *reading, struct touch_list *steps);
