#include "collector/diagnostics/ports/port_mirrors.h"

// Each keeps a thread, and a mount namespace's /tmp, alive.
#define MAX_DOUBLES 64

static void close_double(struct listening_double *item, const struct launch_port *port)
{
	listener_destroy(item->listener);
	launch_port_close_double(port, &item->socket);
}

struct error *port_doubles_cover(struct port_doubles *doubles, const struct launch_port *port,
				 uint32_t pid, const struct listener_options *options)
{
	struct listening_double item = { 0 };
	TRY(launch_port_open_double(port, pid, &item.socket));
	if (item.socket.socket_fd < 0)
		return NULL;
	struct error *err = listener_create_on(item.socket.socket_fd, options, &item.listener);
	if (err) {
		close_double(&item, port);
		return err;
	}
	if (doubles->count == MAX_DOUBLES) {
		close_double(&doubles->items[0], port);
		memmove(doubles->items, doubles->items + 1, --doubles->count * sizeof(item));
	}
	*array_add(doubles) = item;
	return NULL;
}

void port_doubles_deinit(struct port_doubles *doubles, const struct launch_port *port)
{
	array_for_each(item, doubles)
		close_double(item, port);
	array_deinit(doubles);
}
