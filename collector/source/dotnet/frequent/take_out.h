// Takes a kind of event out of the sessions of the configuration and of rules, by starting each
// again without that keyword of the runtime's. On the runtime's thread.
#pragma once

#include "collector/source/dotnet/internal.h"

struct error *take_out(struct runtime *runtime, uint64_t keyword);
