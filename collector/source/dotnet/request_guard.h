// Takes out of the providers for requests those that would only burden a process, or disturb
// another tool in it.
#pragma once

#include "collector/source/dotnet/internal.h"

// On the runtime's thread, before any session of ours has started there.
void request_guard_apply(const struct runtime *runtime, struct provider_list *providers);
// Any thread, for each method of a rundown.
void request_guard_note_method(struct runtime *runtime, struct span name);
// Just before their session starts. `methods_known`: a rundown has ended, or no code has run yet.
void request_guard_apply_late(const struct runtime *runtime, struct provider_list *providers,
			      bool methods_known);
