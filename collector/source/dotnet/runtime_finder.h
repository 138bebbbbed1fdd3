// Looks for diagnostics sockets among the targets: at once when a process starts, runs exec or
// shows a sign of a runtime, and then ever more rarely.
#pragma once

#include "collector/source/dotnet/internal.h"

struct runtime_finder *runtime_finder_create(struct dotnet_source *source);
// Looks at the present targets on this thread, and at later ones on its own.
struct error *runtime_finder_start(struct runtime_finder *finder);
void runtime_finder_stop(struct runtime_finder *finder); // Waits for its thread.
void runtime_finder_destroy(struct runtime_finder *finder); // Once no runtime is left.
