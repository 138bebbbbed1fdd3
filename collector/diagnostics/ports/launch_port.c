#include "collector/diagnostics/ports/launch_port.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "collector/diagnostics/ports/guardian.h"
#include "collector/diagnostics/unix_socket.h"
#include "collector/platform/files/target_file.h"
#include "collector/platform/procfs.h"

#define PORTS_VARIABLE "DOTNET_DiagnosticPorts"
// Out of the way of the numbers that shell scripts choose, and within select()'s range.
#define FIRST_INHERITED_FD 900

struct launch_port {
	char *directory, *name, *path, *environment;
	int socket_fd;
	int notes_fd; // Pids for the guardian. Its end tells the guardian to take over.
	int inherited_fd;
};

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

// Forked twice, so that it is nobody's child to wait for, and into a session of its own, so that
// what kills the collector's process group spares it.
static struct error *fork_guardian(struct launch_port *port, int notes_fd, int heirs_fd)
{
	pid_t parent = fork();
	if (parent == 0) {
		setsid();
		pid_t guardian = fork();
		if (guardian == 0) {
			guardian_run(port, notes_fd, heirs_fd);
			unlink(port->path);
		}
		_exit(guardian < 0 ? errno : 0);
	}
	int status = 0;
	if (parent < 0)
		return error_from_errno(errno, "starting the guardian");
	while (waitpid(parent, &status, 0) < 0 && errno == EINTR)
		continue;
	return status ? error_from_errno(WEXITSTATUS(status), "starting the guardian") : NULL;
}

static struct error *start_guardian(struct launch_port *port)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_from_errno(errno, "creating a pipe");
	scoped_fd int notes_fd = ends[0];
	port->notes_fd = ends[1];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_from_errno(errno, "creating a pipe");
	scoped_fd int heirs_fd = ends[0];
	scoped_fd int low_fd = ends[1];
	port->inherited_fd = fcntl(low_fd, F_DUPFD, FIRST_INHERITED_FD);
	if (port->inherited_fd < 0)
		port->inherited_fd = dup(low_fd);
	return fork_guardian(port, notes_fd, heirs_fd);
}

struct error *launch_port_create(struct launch_port **out)
{
	struct launch_port *port = must_new(struct launch_port);
	port->socket_fd = port->notes_fd = port->inherited_fd = -1;
	struct error *err = open_socket(port);
	err = err ?: start_guardian(port);
	if (err) {
		if (port->path)
			unlink(port->path);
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
	free(port->directory);
	free(port->name);
	free(port->path);
	free(port->environment);
	free(port);
}

const char *launch_port_environment(const struct launch_port *port)
{
	return port->environment;
}

int launch_port_socket(const struct launch_port *port)
{
	return port->socket_fd;
}

void launch_port_note_process(struct launch_port *port, uint32_t pid)
{
	// If the pipe is full, the guardian still finds the process through its parent.
	while (write(port->notes_fd, &pid, sizeof(pid)) < 0 && errno == EINTR)
		continue;
}

bool launch_port_is_inherited(const struct launch_port *port, uint32_t pid)
{
	scoped_free char *ports = procfs_environment_value(pid, PORTS_VARIABLE);
	return ports && strstr(ports, port->path);
}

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

struct error *launch_port_open_mirror(const struct launch_port *port, uint32_t pid,
				      struct port_mirror *out)
{
	*out = (struct port_mirror){ -1, -1 };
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
					"pid %" PRIu32
					" cannot reach %s, and a .NET runtime there waits for it; "
					"start it without " PORTS_VARIABLE,
					pid, port->path);
	out->directory_fd = take_fd(&directory_fd);
	return NULL;
}

void launch_port_close_mirror(const struct launch_port *port, struct port_mirror *port_mirror)
{
	unlinkat(port_mirror->directory_fd, port->name, 0);
	close_fd(&port_mirror->directory_fd);
	close_fd(&port_mirror->socket_fd);
}
