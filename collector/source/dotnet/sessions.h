// Starts and stops the sessions of one runtime. Call none of these with the source's lock held.
#pragma once

#include "collector/source/dotnet/internal.h"

// On the runtime's thread. Starts what the configuration asks for. `first` is false after a
// pause: user_events leak a descriptor in the process each time, so they are not tried again.
struct error *sessions_start_standing(struct runtime *runtime, bool first);
// On the runtime's thread. Starts the rest of it, if some had to wait and the program has started.
struct error *sessions_start_after_startup(struct runtime *runtime);
// On the runtime's thread. Ends its user_events session, and asks for the end of its stream.
void sessions_stop_standing(struct runtime *runtime, uint64_t deadline_ns);
// Any of the runtime's users.
struct error *sessions_add(struct runtime *runtime, const struct provider_list *providers,
			   uint64_t *handle);
// On the runtime's thread. Stops the streams that are to stop, gives up on those that take too
// long, and frees those that have ended. Returns why the standing one was unreadable, if it was.
struct error *sessions_tend(struct runtime *runtime, bool *standing_ended);

// With the lock held: lets later claims take over from now on, and marks the claim's stream.
void sessions_release_claim(struct runtime *runtime, uint64_t serial);
