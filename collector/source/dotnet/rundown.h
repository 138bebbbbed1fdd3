// Learns the names of the code that a runtime compiled before we came, from a session that is
// stopped as soon as it has started.
#pragma once

#include "collector/source/dotnet/internal.h"

// Holds the merger at `time_ns`, so that the first samples get names too.
struct merger_input *rundown_hold(struct runtime *runtime, uint64_t time_ns);
// Runs on a thread of its own, counted in the runtime's `users`. It closes the input.
void rundown_start(struct runtime *runtime, struct merger_input *input, uint64_t time_ns);
// Says that no rundown is to come soon, before any session starts.
void rundown_skip(struct runtime *runtime);
