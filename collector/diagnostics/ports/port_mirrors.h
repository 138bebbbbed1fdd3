// Listeners on the doubles of a launch port; all zeros is an empty set. One thread at a time.
#pragma once

#include "collector/diagnostics/ports/launch_port.h"
#include "collector/diagnostics/ports/listener.h"

struct listening_double {
	struct port_double socket;
	struct listener *listener;
};

struct port_doubles {
	struct listening_double *items;
	size_t count, capacity;
};

// Makes the port reachable for a process, if it is not and has to be.
struct error *port_doubles_cover(struct port_doubles *doubles, const struct launch_port *port,
				 uint32_t pid, const struct listener_options *options);
void port_doubles_deinit(struct port_doubles *doubles, const struct launch_port *port);
