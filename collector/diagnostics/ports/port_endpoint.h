// The endpoint of a runtime that connects to us. The listener fills it, and any thread draws on it.
#pragma once

#include <pthread.h>

#include "collector/diagnostics/ports/listener.h"

struct port_endpoint {
	struct ipc_endpoint base;
	struct port_peer peer;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	int idle_fd; // Or -1.
	uint64_t idle_since_ns;
	bool gone;
};

struct port_endpoint *port_endpoint_create(const struct port_peer *peer);
// Takes over a connection that has sent its greeting.
void port_endpoint_supply(struct port_endpoint *endpoint, int fd);
// Whether the runtime has closed its idle connection, or was not heard of for long while nobody
// but the listener held the endpoint.
bool port_endpoint_abandoned(struct port_endpoint *endpoint, uint64_t now_ns);
// Makes all calls fail from now on.
void port_endpoint_disconnect(struct port_endpoint *endpoint);
