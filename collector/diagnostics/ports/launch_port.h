// The diagnostic port of a launched command, at which its runtimes wait until they are traced.
// A small guardian process resumes them once the collector no longer does, however it ended.
#pragma once

#include "nettrace/base/error.h"

struct launch_port;

// Call it before any thread is started and before the command is forked. The command must inherit
// the descriptors that are not close-on-exec: by one of them the guardian knows when to leave.
struct error *launch_port_create(struct launch_port **out);
// Call it after the sources have finished and the command has ended. Accepts NULL.
void launch_port_destroy(struct launch_port *port);
// "DOTNET_DiagnosticPorts=...", for the command's environment. It keeps the ports that were set.
const char *launch_port_environment(const struct launch_port *port);

// For the .NET source.
int launch_port_socket(const struct launch_port *port); // Listening, and borrowed.
// Tells the guardian of a process that may have inherited the port. Any thread; never blocks.
void launch_port_note_process(struct launch_port *port, uint32_t pid);
// Whether the runtime in this process, if it has one, waits for the port.
bool launch_port_is_inherited(const struct launch_port *port, uint32_t pid);

// The port's mirror in the root of a process that has another /tmp, and so cannot reach it.
struct port_mirror {
	int socket_fd, directory_fd;
};

// Leaves socket_fd at -1 if the process needs no mirror.
struct error *launch_port_open_mirror(const struct launch_port *port, uint32_t pid,
				      struct port_mirror *out);
void launch_port_close_mirror(const struct launch_port *port, struct port_mirror *port_mirror);
