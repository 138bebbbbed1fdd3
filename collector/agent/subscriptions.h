// Passes on what rules need of each process to the .NET source, for as long as that exists: the
// pipeline goes on after it. Any thread may call, and none waits for a process.
#pragma once

#include "collector/source/dotnet/source.h"

struct subscriptions;

struct subscriptions *subscriptions_create(struct dotnet_source *source);
// The providers are copied; none ends the session. Counters begin some seconds later.
void subscriptions_want(struct subscriptions *subscriptions, uint32_t pid,
			const struct provider_list *events, const struct provider_list *counters);
// Starts a process's counters afresh. A runtime has one timer for the counters of all its sessions,
// and .NET 6 stops it when any of them ends.
void subscriptions_renew(struct subscriptions *subscriptions, uint32_t pid);
void subscriptions_stop(struct subscriptions *subscriptions); // The source is not used after it.
void subscriptions_destroy(struct subscriptions *subscriptions); // Both accept NULL.
