// Whether a runtime that came to us by itself belongs in the recording.
#pragma once

#include "collector/source/dotnet/internal.h"

// Makes it a target where coming is enough for that. It may wait a moment for the set of targets
// to learn of a new process.
bool admission_admits(const struct runtime *runtime);
