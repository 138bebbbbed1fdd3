// Starts and stops the sessions of one runtime. Call none of these with the source's lock held.
#pragma once

#include "collector/source/dotnet/internal.h"

// On the runtime's thread. Starts what the configuration asks for. `first` is false after a
// pause: user_events leak a descriptor in the process each time, so they are not tried again.
// Counters that must wait for the program's start are left in `waiting`.
struct error *sessions_start_standing(struct runtime *runtime, bool first,
				      struct provider_list *waiting);
// On the runtime's thread. Starts the stream for requests, if the one above left a claim for it.
void sessions_start_requests(struct runtime *runtime);
// On the runtime's thread. Starts a stream for a new claim, which is withdrawn if that fails.
struct error *sessions_start_side(struct runtime *runtime, uint64_t claim,
				  struct session_options options);
// On the runtime's thread. Returns once the runtime has turned on what it was asked for.
void sessions_await_providers(struct runtime *runtime);
// On the runtime's thread. Replaces what comes by user_events under `auto` with streams.
struct error *sessions_leave_rings(struct runtime *runtime);
// On the runtime's thread. Ends its user_events session, and asks for the end of its stream.
void sessions_stop_standing(struct runtime *runtime, uint64_t deadline_ns);
// On the runtime's thread. Starts a further stream, for the request with that handle.
struct error *sessions_add(struct runtime *runtime, const struct provider_list *providers,
			   uint64_t request, bool standing);
// On the runtime's thread. Asks for the end of those that are to stop, and does no more.
void sessions_send_stops(struct runtime *runtime);
// On the runtime's thread. Stops the streams that are to stop, gives up on those that take too
// long, and frees those that have ended. Returns why the standing one was unreadable, if it was.
struct error *sessions_tend(struct runtime *runtime, bool *standing_ended);
