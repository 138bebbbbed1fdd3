#include "collector/diagnostics/ports/launch_port.h"

#include <inttypes.h>

#include "collector/diagnostics/unix_socket.h"
#include "collector/platform/files/procfs_target.h"

static struct error *open_socket(struct launch_port *port)
{
	port->name = must_format("braid-port-%08" PRIx32 "%08" PRIx32, arc4random(), arc4random());
	// /tmp first: TMPDIR may be closed to a descendant that has changed its user.
	const char *const directories[] = { "/tmp", getenv("TMPDIR"), "/dev/shm" };
	int first_errno = 0;
	for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
		if (!directories[i] || directories[i][0] != '/' || strpbrk(directories[i], ",;"))
			continue;
		scoped_free char *path = must_format("%s/%s", directories[i], port->name);
		port->socket_fd = unix_listen(path);
		if (port->socket_fd >= 0) {
			port->directory = must_strdup(directories[i]);
			port->path = take_ptr(&path);
			return NULL;
		}
		first_errno = first_errno ?: errno;
	}
	return error_from_errno(first_errno, "creating a diagnostic port in /tmp");
}

struct error *launch_port_create(struct launch_port **out)
{
	struct launch_port *port = must_new(struct launch_port);
	port->socket_fd = port->notes_fd = port->inherited_fd = -1;
	struct error *err = open_socket(port);
	if (err) {
		launch_port_destroy(port);
		return err;
	}
	const char *others = getenv(PORTS_VARIABLE) ?: "";
	port->environment =
		must_format(PORTS_VARIABLE "=%s%s%s", others, others[0] ? ";" : "", port->path);
	*out = port;
	return NULL;
}

// The socket's file is the guardian's to remove: descendants may outlive the recording.
void launch_port_destroy(struct launch_port *port)
{
	if (!port)
		return;
	close_fd(&port->socket_fd);
	close_fd(&port->inherited_fd);
	close_fd(&port->notes_fd);
	free_all(port->directory, port->name, port->path, port->environment, port);
}

bool launch_port_is_inherited(const struct launch_port *port, uint32_t pid)
{
	scoped_free char *ports = procfs_environment_value(pid, PORTS_VARIABLE);
	return ports && strstr(ports, port->path);
}
