// Sessions whose events go through the kernel's user_events, and the thread that reads them.
// Call none of these with the source's lock held.
#pragma once

#include "collector/source/dotnet/internal.h"

// Leaves NULL if the recording has no use for them, or if the kernel has none and they were not
// asked for by name.
struct error *user_events_create(struct dotnet_source *source, struct user_events **out);
// Accepts NULL. Close the sessions first.
void user_events_destroy(struct user_events *user_events);

// Starts the part of the recording's plan that goes this way.
struct error *user_events_open(struct user_events *user_events, struct runtime *runtime,
			       uint64_t claim, struct user_events_session **out);
// Stops the session, reads its last events and frees it.
void user_events_close(struct user_events_session *session, uint64_t deadline_ns);
