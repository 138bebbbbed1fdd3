// A process with another /tmp cannot reach the launch port, so a mirror of it listens at the same
// path in that process's root. All zeros is an empty set. One thread at a time.
#pragma once

#include "collector/diagnostics/ports/launch_port.h"
#include "collector/diagnostics/ports/listener.h"

struct port_mirror {
	int socket_fd, directory_fd;
	struct listener *listener;
};

struct port_mirrors {
	struct port_mirror *items;
	size_t count, capacity;
};

// Makes the port reachable for a process, if it is not and has to be.
struct error *port_mirrors_cover(struct port_mirrors *mirrors, const struct launch_port *port,
				 uint32_t pid, const struct listener_options *options);
void port_mirrors_deinit(struct port_mirrors *mirrors, const struct launch_port *port);
