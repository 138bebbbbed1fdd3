// Looks for diagnostics sockets among the targets: at once when a process starts, runs exec or
// shows a sign of a runtime, and then ever more rarely.
#pragma once

#include "collector/source/dotnet/internal.h"

enum scout_outcome {
	SCOUT_NOT_READY, // Nobody serves the socket, or not yet.
	SCOUT_ENDED,
	SCOUT_FAILED, // It was reported, and later failures are not.
};

struct scout *scout_create(struct dotnet_source *source);
// Looks at the present targets on this thread, and at later ones on its own.
struct error *scout_start(struct scout *scout);
void scout_stop(struct scout *scout); // Waits for its thread.
void scout_destroy(struct scout *scout); // Once no runtime is left.
// With the source's lock held: a process's runtime is gone, and another may follow.
void scout_take_back(struct scout *scout, uint32_t pid, enum scout_outcome outcome);
