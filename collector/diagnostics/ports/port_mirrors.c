#include "collector/diagnostics/ports/port_mirrors.h"

// Each keeps a thread, and a mount namespace's /tmp, alive.
#define MAX_MIRRORS 64

static void close_mirror(struct listening_mirror *item, const struct launch_port *port)
{
	listener_destroy(item->listener);
	launch_port_close_mirror(port, &item->socket);
}

struct error *port_mirrors_cover(struct port_mirrors *mirrors, const struct launch_port *port,
				 uint32_t pid, const struct listener_options *options)
{
	struct listening_mirror item = { 0 };
	TRY(launch_port_open_mirror(port, pid, &item.socket));
	if (item.socket.socket_fd < 0)
		return NULL;
	struct error *err = listener_create_on(item.socket.socket_fd, options, &item.listener);
	if (err) {
		close_mirror(&item, port);
		return err;
	}
	if (mirrors->count == MAX_MIRRORS) {
		close_mirror(&mirrors->items[0], port);
		memmove(mirrors->items, mirrors->items + 1, --mirrors->count * sizeof(item));
	}
	*array_add(mirrors) = item;
	return NULL;
}

void port_mirrors_deinit(struct port_mirrors *mirrors, const struct launch_port *port)
{
	array_for_each(item, mirrors)
		close_mirror(item, port);
	array_deinit(mirrors);
}
