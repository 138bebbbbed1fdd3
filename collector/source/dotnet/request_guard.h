// Takes out of the providers for requests those that would only burden a process, or disturb
// another tool in it.
#pragma once

#include "collector/source/dotnet/internal.h"

// On the runtime's thread, before any session of ours has started there.
void request_guard_apply(const struct runtime *runtime, struct provider_list *providers);
