// The critical path of a pause: at each moment, the one thread that the rest are waiting for.
#pragma once

#include "collector/analysis/gc/threads.h"

enum role {
	ROLE_COLLECTING, // It suspends, collects or restarts.
	ROLE_LATE, // It has yet to reach a safe point.
	ROLE_HOLDING, // It is no GC thread, and holds something that one sleeps on.
};

struct leg {
	struct interval when;
	const struct timeline *thread;
	enum role role;
};

struct path {
	struct leg *items;
	size_t count, capacity;
};

// Replaces the path with legs that cover the pause exactly, the latest first.
// `has_signals`: the trace shows which threads were asked to reach a safe point.
void path_find(struct path *path, const struct gc_threads *threads, bool has_signals);
