// The diagnostic port of a launched command, at which its runtimes wait until they are traced.
#pragma once

#include "nettrace/base/error.h"

#define PORTS_VARIABLE "DOTNET_DiagnosticPorts"

struct launch_port {
	char *directory, *name, *path;
	char *environment; // PORTS_VARIABLE "=..." for the command, with any ports already set.
	int socket_fd; // Listening.
	int notes_fd; // Pids for the guardian. Its end tells the guardian to take over.
	int inherited_fd;
};

// Start its guardian next.
struct error *launch_port_create(struct launch_port **out);
// Call it after the sources have finished and the command has ended. Accepts NULL.
void launch_port_destroy(struct launch_port *port);
// Whether the runtime in this process, if it has one, waits for the port.
bool launch_port_is_inherited(const struct launch_port *port, uint32_t pid);
