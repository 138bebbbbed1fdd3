// The types of one process's user_events. A runtime describes an event only with its first record,
// which may reach us after later ones from another CPU, or be lost.
#pragma once

#include "collector/source/dotnet/delivery.h"
#include "userevents/dotnet_record.h"

struct user_event_types {
	struct delivery delivery;
	struct map routes;
};

void user_event_types_deinit(struct user_event_types *types);
// NULL while the type is not known. With `guess` it settles for what the id and the payload tell:
// no name and no fields, but the right version for the runtime's own events.
struct route *user_event_types_route(struct user_event_types *types, int provider_index,
				     const char *provider, const struct dotnet_record *record,
				     bool guess);
