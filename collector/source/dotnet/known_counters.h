// The EventCounters that a runtime has sent, which need no meter. Any thread, without the lock.
#pragma once

#include "collector/source/dotnet/internal.h"

void known_counters_add(struct runtime *runtime, const struct record *record);
bool known_counters_has(void *context, const char *provider, const char *name); // Of a runtime.
