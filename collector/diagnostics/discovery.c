#include "collector/diagnostics/discovery.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "collector/base/clock.h"
#include "collector/diagnostics/unix_socket.h"
#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/target_file.h"

#define MAX_CANDIDATES 8

struct socket_endpoint {
	struct ipc_endpoint base;
	// Of a process: every socket that may be its own, the likeliest first. Those that killed
	// processes left behind look the same. Else the one path that the user gave.
	ARRAY(char *) paths;
	_Atomic size_t proven;
};

static void destroy(struct ipc_endpoint *endpoint)
{
	struct socket_endpoint *self = CONTAINER_OF(endpoint, struct socket_endpoint, base);
	array_deinit_freeing(&self->paths);
	free(self);
}

static struct error *dial(struct ipc_endpoint *endpoint, int path_fd, const char *path,
			  uint64_t deadline_ns, int *fd)
{
	while ((*fd = target_file_connect(path_fd)) < 0) {
		if (errno != EAGAIN && errno != ETIMEDOUT)
			return error_from_errno(errno, "connecting to %s", path);
		int slice_ms = ipc_wait_slice_ms(endpoint, deadline_ns);
		if (!slice_ms)
			return ipc_timed_out();
		clock_sleep_ns((uint64_t)slice_ms * NS_PER_MS);
	}
	return NULL;
}

static struct error *resolve_error(const char *path)
{
	if (errno == EINVAL)
		return error_new("%s is not a socket", path);
	if (errno == ETIMEDOUT)
		return error_from_errno(errno, "a file system on the way to %s does not answer",
					path);
	return error_from_errno(errno, "looking for %s", path);
}

static struct error *dial_inside(struct ipc_endpoint *endpoint, int root_fd, const char *path,
				 uint64_t deadline_ns, int *out)
{
	scoped_fd int path_fd = -1;
	while ((path_fd = procfs_resolve_in_root(root_fd, path, S_IFSOCK)) < 0) {
		int code = errno;
		int slice_ms = code == ETIMEDOUT ? ipc_wait_slice_ms(endpoint, deadline_ns) : 0;
		errno = code;
		if (!slice_ms)
			return resolve_error(path);
		clock_sleep_ns((uint64_t)slice_ms * NS_PER_MS);
	}
	scoped_fd int fd = -1;
	TRY(dial(endpoint, path_fd, path, deadline_ns, &fd));
	struct ucred peer;
	if (unix_peer(fd, &peer) < 0 || (uint32_t)peer.pid != endpoint->pid)
		return error_new("%s is served by another process", path);
	*out = take_fd(&fd);
	return NULL;
}

static struct error *open_root(uint32_t pid, int *root_fd)
{
	*root_fd = procfs_open_root(pid);
	if (*root_fd >= 0)
		return NULL;
	return error_from_errno(errno == ENOENT ? ESRCH : errno, "looking into the process");
}

static struct error *connect_to_process(struct ipc_endpoint *endpoint, uint64_t deadline_ns,
					int *fd)
{
	struct socket_endpoint *self = CONTAINER_OF(endpoint, struct socket_endpoint, base);
	scoped_fd int root_fd = -1;
	TRY(open_root(endpoint->pid, &root_fd));
	struct error *first = NULL;
	for (size_t tried = 0, start = self->proven; tried < self->paths.count; tried++) {
		size_t i = (start + tried) % self->paths.count;
		struct error *err =
			dial_inside(endpoint, root_fd, self->paths.items[i], deadline_ns, fd);
		if (!err) {
			self->proven = i;
			error_free(first);
			return NULL;
		}
		first = error_first(first, err);
	}
	return first;
}

static struct error *connect_to_path(struct ipc_endpoint *endpoint, uint64_t deadline_ns, int *fd)
{
	const char *path = CONTAINER_OF(endpoint, struct socket_endpoint, base)->paths.items[0];
	scoped_fd int path_fd = open(path, O_PATH | O_CLOEXEC);
	if (path_fd < 0)
		return error_from_errno(errno, "connecting to %s", path);
	return dial(endpoint, path_fd, path, deadline_ns, fd);
}

// As the process's root sees it.
static char *temporary_directory(uint32_t pid)
{
	scoped_free char *directory = procfs_environment_value(pid, "TMPDIR");
	if (!directory || !directory[0])
		return must_strdup("/tmp");
	if (directory[0] == '/')
		return take_ptr(&directory);
	scoped_free char *link = must_format("/proc/%" PRIu32 "/cwd", pid);
	char working[PATH_MAX] = "";
	if (readlink(link, working, sizeof(working) - 1) < 0)
		working[0] = '\0';
	return must_format("%s/%s", working, directory);
}

// A runtime puts its start time into the name, as its own /proc and clock show it. Outside our
// namespaces that cannot be worked out.
static void list_candidates(struct socket_endpoint *self, int root_fd, const char *directory,
			    uint32_t local_pid)
{
	scoped_fd int fd = procfs_resolve_in_root(root_fd, directory, S_IFDIR);
	scoped_free char *prefix = must_format("dotnet-diagnostic-%" PRIu32 "-", local_pid);
	struct file_entry found[MAX_CANDIDATES];
	ssize_t count = target_file_list(fd, prefix, found, ARRAY_SIZE(found));
	for (ssize_t i = 0; i < count; i++)
		*array_add(&self->paths) = must_format("%s/%s", directory, found[i].name);
}

static struct error *find_sockets(struct socket_endpoint *self, uint32_t pid)
{
	struct process_stat stat;
	struct task_status status;
	if (!procfs_stat(pid, &stat) || stat.dead)
		return error_from_errno(ESRCH, "looking into the process");
	// The server is a thread of its own, so most processes are ruled out by this one read.
	if (stat.thread_count < 2 || !procfs_status(pid, &status))
		return NULL;
	scoped_fd int root_fd = -1;
	TRY(open_root(pid, &root_fd));
	scoped_free char *directory = temporary_directory(pid);
	scoped_free char *path = must_format("%s/dotnet-diagnostic-%" PRIu32 "-%" PRIu64 "-socket",
					     directory, status.local_id, stat.start_ticks);
	scoped_fd int path_fd = procfs_resolve_in_root(root_fd, path, S_IFSOCK);
	if (path_fd >= 0)
		*array_add(&self->paths) = take_ptr(&path);
	else if (errno != ENOENT && errno != ENOTDIR)
		return resolve_error(path);
	else if (status.local_id != pid ||
		 clock_namespace_offset_ns(pid) != clock_namespace_offset_ns((uint32_t)getpid()))
		list_candidates(self, root_fd, directory, status.local_id);
	return NULL;
}

struct error *discovery_find(uint32_t pid, struct ipc_endpoint **out)
{
	struct socket_endpoint *self = must_new(struct socket_endpoint);
	self->base = (struct ipc_endpoint){ pid, connect_to_process, destroy, .references = 1 };
	scoped_endpoint struct ipc_endpoint *endpoint = &self->base;
	uint64_t timeouts = file_proxy_timeouts();
	TRY(find_sockets(self, pid));
	if (!self->paths.count && file_proxy_timeouts() != timeouts)
		return error_from_errno(ETIMEDOUT, "its memory or its TMPDIR does not answer");
	if (!self->paths.count) {
		struct error *err = error_new(
			"no diagnostics socket was found: it is not a .NET process, or it runs "
			"with DOTNET_EnableDiagnostics=0");
		err->code = ENOENT;
		return err;
	}
	*out = take_ptr(&endpoint);
	return NULL;
}

bool process_is_halted(uint32_t pid)
{
	struct process_stat stat;
	return pid && procfs_stat(pid, &stat) &&
	       (stat.state == 'T' || stat.state == 't' || cgroup_frozen(pid));
}

struct error *discovery_open_path(const char *path, struct ipc_endpoint **out)
{
	struct socket_endpoint *self = must_new(struct socket_endpoint);
	self->base = (struct ipc_endpoint){ 0, connect_to_path, destroy, .references = 1 };
	*array_add(&self->paths) = must_strdup(path);
	scoped_endpoint struct ipc_endpoint *endpoint = &self->base;

	// A harmless command, to get a connection whose peer credentials tell the pid.
	scoped_fd int fd = -1;
	scoped_buffer struct buffer reply = { 0 };
	struct error *err = ipc_call(endpoint, IPC_PROCESS_INFO, (struct span){ 0 },
				     clock_now_ns() + IPC_PATIENCE_NS, &reply, &fd);
	if (err)
		return error_wrap(err, "diagnostic port %s", path);
	struct ucred peer;
	if (unix_peer(fd, &peer) == 0)
		endpoint->pid = (uint32_t)peer.pid;
	*out = take_ptr(&endpoint);
	return NULL;
}
