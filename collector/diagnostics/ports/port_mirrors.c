#include "collector/diagnostics/ports/port_mirrors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "collector/diagnostics/unix_socket.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/target_file.h"

// Each keeps a thread, and a mount namespace's /tmp, alive.
#define MAX_MIRRORS 64

static bool needs_mirror(const struct launch_port *port, uint32_t pid, int root_fd)
{
	scoped_fd int path_fd = procfs_resolve_in_root(root_fd, port->path, S_IFSOCK);
	if (path_fd < 0 && errno != ENOENT)
		return false;
	struct stat theirs, ours;
	if (path_fd >= 0 && file_status(path_fd, &theirs) && stat(port->path, &ours) == 0 &&
	    theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino)
		return false;
	struct process_stat process;
	if (!procfs_stat(pid, &process) || process.thread_count < 2 ||
	    !launch_port_is_inherited(port, pid))
		return false;
	// A mirror is there already; it is stale if the collector that made it was killed.
	scoped_fd int probe = path_fd < 0 ? -1 : target_file_connect(path_fd);
	return path_fd < 0 || (probe < 0 && errno == ECONNREFUSED);
}

// Leaves socket_fd at -1 if the process needs none.
static struct error *open_mirror(const struct launch_port *port, uint32_t pid,
				 struct port_mirror *out)
{
	*out = (struct port_mirror){ -1, -1, NULL };
	scoped_fd int root_fd = procfs_open_root(pid);
	if (root_fd < 0 || !needs_mirror(port, pid, root_fd))
		return NULL;
	scoped_fd int directory_fd = procfs_resolve_in_root(root_fd, port->directory, S_IFDIR);
	scoped_free char *path = must_format("/proc/self/fd/%d/%s", directory_fd, port->name);
	if (directory_fd >= 0) {
		unlinkat(directory_fd, port->name, 0);
		out->socket_fd = unix_listen(path);
	}
	if (out->socket_fd < 0)
		return error_from_errno(errno,
					"pid %" PRIu32 " cannot reach %s, and a .NET runtime there "
					"waits for it; start it without " PORTS_VARIABLE,
					pid, port->path);
	out->directory_fd = take_fd(&directory_fd);
	return NULL;
}

static void close_mirror(struct port_mirror *item, const struct launch_port *port)
{
	listener_destroy(item->listener);
	unlinkat(item->directory_fd, port->name, 0);
	close_fd(&item->directory_fd);
	close_fd(&item->socket_fd);
}

struct error *port_mirrors_cover(struct port_mirrors *mirrors, const struct launch_port *port,
				 uint32_t pid, const struct listener_options *options)
{
	struct port_mirror item = { 0 };
	TRY(open_mirror(port, pid, &item));
	if (item.socket_fd < 0)
		return NULL;
	struct error *err = listener_create_on(item.socket_fd, options, &item.listener);
	if (err) {
		close_mirror(&item, port);
		return err;
	}
	if (mirrors->count == MAX_MIRRORS) {
		close_mirror(&mirrors->items[0], port);
		array_remove(mirrors, 0, 1);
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
