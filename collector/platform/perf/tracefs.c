#include "collector/platform/perf/tracefs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "collector/platform/procfs.h"

// Found once, and constant after that.
static char root[32];
static int mount_errno;

// A mount that is attached nowhere, and goes away with its descriptor.
static int mount_detached(void)
{
	scoped_fd int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC,
			    MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
}

static void find_root(void)
{
	// Not /sys/kernel/debug/tracing: looking at it makes the kernel mount it.
	static const char usual[] = "/sys/kernel/tracing";
	struct statfs system;
	if (statfs(usual, &system) == 0 && system.f_type == TRACEFS_MAGIC) {
		snprintf(root, sizeof(root), "%s", usual);
		return;
	}
	int fd = mount_detached();
	if (fd < 0)
		mount_errno = errno;
	else
		snprintf(root, sizeof(root), "/proc/self/fd/%d", fd);
}

struct error *tracefs_root(const char **path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, find_root);
	*path = root;
	if (mount_errno)
		return error_from_errno(mount_errno,
					"tracefs is not mounted, and a private mount failed");
	return NULL;
}

struct error *tracefs_open_file(const char *name, int flags, int *fd)
{
	const char *directory;
	TRY(tracefs_root(&directory));
	scoped_free char *path = must_format("%s/%s", directory, name);
	*fd = open(path, flags | O_CLOEXEC);
	return *fd < 0 ? error_from_errno(errno, "opening %s in tracefs", name) : NULL;
}

static struct error *read_event_file(const char *system, const char *name, const char *file,
				     struct buffer *out)
{
	const char *directory;
	TRY(tracefs_root(&directory));
	if (!procfs_read(out, "%s/events/%s/%s/%s", directory, system, name, file))
		return error_from_errno(errno, "reading the tracepoint %s:%s", system, name);
	return NULL;
}

struct error *tracefs_read_format(const char *system, const char *name, struct buffer *format)
{
	return read_event_file(system, name, "format", format);
}

struct error *tracefs_read_id(const char *system, const char *name, uint64_t *id)
{
	scoped_buffer struct buffer text = { 0 };
	TRY(read_event_file(system, name, "id", &text));
	*id = strtoull(buffer_text(&text), NULL, 10);
	return NULL;
}
