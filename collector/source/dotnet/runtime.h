// The life of one runtime in a recording, on a thread of its own: attach, resume, tend, leave.
#pragma once

#include "collector/source/dotnet/internal.h"

// With the source's lock held, and no other runtime listed under the endpoint's pid. `peer` is
// NULL unless it came by a port. False if no thread could be had.
bool runtime_start(struct dotnet_source *source, struct ipc_endpoint *endpoint,
		   enum arrival arrival, const struct port_peer *peer, bool quiet);
// With the lock held. It stops its sessions, and then frees itself.
void runtime_leave(struct runtime *runtime);

// The `offer` of the launch port and its mirrors, and that of the user's port.
bool runtime_offer_launched(void *source, struct ipc_endpoint *endpoint,
			    const struct port_peer *peer);
bool runtime_offer_at_port(void *source, struct ipc_endpoint *endpoint,
			   const struct port_peer *peer);
