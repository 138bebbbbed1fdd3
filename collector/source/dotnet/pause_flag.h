// Finds the flag that a runtime sets from a suspension to its restart, and tells the BPF programs.
#pragma once

#include "collector/source/dotnet/internal.h"

// On the runtime's thread, as often as may be: a young runtime has yet to load what shows it.
// After the `last` try in vain, the user is told.
void pause_flag_find(struct runtime *runtime, bool last);
