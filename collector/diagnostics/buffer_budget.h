// Decides how large the buffers of our sessions may grow inside their targets. Any thread.
//
// A runtime takes a session's size as a cap on the sum of its threads' buffers, and the size cannot
// be changed. The cap may be reached months later, while braid is stopped and the target is nearly
// full. So sizes are shares of the target's limits, and not only of today's room; and all sessions
// of this program, in all processes under one limit, draw on one allowance.
#pragma once

#include "collector/diagnostics/memory_use.h"

enum buffer_use {
	BUFFER_EVENTS, // Of any kind, so they may flood.
	BUFFER_GC,
	BUFFER_NAMES,
	BUFFER_COUNTERS,
	BUFFER_EVENTS_AND_RUNDOWN,
	BUFFER_RUNDOWN, // It has to fit whole, but is brief, so it has an allowance of its own.
	BUFFER_HEAP_WALK, // It gets what it asks for; see buffer_budget_room.
};

struct buffer_lease {
	uint32_t size_mb; // At least 1, the least that the protocol can ask for.
	uint32_t pid;
	enum buffer_use use;
	struct memory_limits limits;
};

// `wanted_mb` is 0 to let the budget choose. A chosen size gets a larger share, but may be cut.
struct buffer_lease *buffer_lease_take(uint32_t pid, enum buffer_use use, uint32_t wanted_mb);
// The same under given limits, which it takes over.
struct buffer_lease *buffer_lease_take_under(uint32_t pid, struct memory_limits limits,
					     enum buffer_use use, uint32_t wanted_mb);
void buffer_lease_release(struct buffer_lease *lease); // Accepts NULL.

// What a session of events would get now if no size were chosen.
uint32_t buffer_budget_offer_mb(uint32_t pid);
// What would be left under a process's limits if all our buffers there were full.
uint64_t buffer_budget_room(uint32_t pid);
