#include "collector/diagnostics/dumps/staging.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/diagnostics/memory_use.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/thread.h"

#define CHUNK_SIZE MIB
#define GUARD_PERIOD_NS (2 * NS_PER_MS)
#define STAT_BLOCK_SIZE 512

struct staging {
	int directory_fd, fd;
	char *path;
	const char *name; // The end of `path`.
	uint64_t offset, released;
	uint64_t max_unread;
	pthread_t guard;
	bool guarded;
	_Atomic bool discarding, ending;
};

// On a thread of its own, because the reader may be held up by its output.
static void *guard(void *context)
{
	struct staging *staging = context;
	for (; !staging->ending; clock_sleep_ns(GUARD_PERIOD_NS)) {
		struct stat status;
		if (fstat(staging->fd, &status) == 0 &&
		    (uint64_t)status.st_blocks * STAT_BLOCK_SIZE > staging->max_unread)
			staging->discarding = true;
		if (staging->discarding && ftruncate(staging->fd, 0) != 0)
			break;
	}
	return NULL;
}

static uint64_t room_for_unread(int fd, uint32_t pid)
{
	struct statfs system;
	if (fstatfs(fd, &system) != 0)
		return UINT64_MAX;
	uint64_t room = system.f_blocks ? system.f_bavail * system.f_bsize : UINT64_MAX;
	if (system.f_type == TMPFS_MAGIC)
		room = min_u64(room, memory_use_of(pid).room);
	return room / 2;
}

static struct error *create_file(struct staging *staging, uint32_t pid, const char *directory)
{
	struct task_status owner;
	scoped_fd int root = procfs_open_root(pid);
	if (root < 0 || !procfs_status(pid, &owner))
		return error_from_errno(errno, "looking into pid %u", pid);
	if (directory[0] != '/')
		return error_new("the directory '%s' in the target must be absolute", directory);
	staging->path = must_format("%s/braid-dump-%" PRIu64, directory, clock_unix_ns());
	staging->name = basename(staging->path);
	staging->directory_fd = procfs_open_in_root(root, directory, S_IFDIR);
	if (staging->directory_fd >= 0)
		staging->fd = openat(staging->directory_fd, staging->name,
				     O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (staging->fd < 0 || fchown(staging->fd, owner.uid, (gid_t)-1) != 0)
		return error_from_errno(errno, "making a file in the target's %s", directory);
	staging->max_unread = room_for_unread(staging->fd, pid);
	TRY(thread_start(&staging->guard, "braid-staging", guard, staging));
	staging->guarded = true;
	return NULL;
}

struct error *staging_create(uint32_t pid, const char *directory, struct staging **out)
{
	scoped_free char *tmpdir = procfs_environment_value(pid, "TMPDIR");
	struct staging *staging = must_new(struct staging);
	staging->directory_fd = staging->fd = -1;
	if (!directory)
		directory = tmpdir && tmpdir[0] == '/' ? tmpdir : "/tmp";
	struct error *err = create_file(staging, pid, directory);
	if (err)
		staging_destroy(staging);
	else
		*out = staging;
	return err;
}

void staging_destroy(struct staging *staging)
{
	if (!staging)
		return;
	staging->ending = true;
	if (staging->guarded)
		pthread_join(staging->guard, NULL);
	// Without CAP_FOWNER, only its owner can remove a file from /tmp.
	if (staging->fd >= 0 && fchown(staging->fd, geteuid(), (gid_t)-1) != 0)
		log_debug("taking back %s: %s", staging->path, strerror(errno));
	if (staging->fd >= 0)
		unlinkat(staging->directory_fd, staging->name, 0);
	close_fd(&staging->fd);
	close_fd(&staging->directory_fd);
	free_all(staging->path, staging);
}

const char *staging_path(const struct staging *staging)
{
	return staging->path;
}

// Where holes are not supported the file just grows, and the guard still bounds it.
static void release_what_was_read(struct staging *staging)
{
	uint64_t whole_chunks = staging->offset / CHUNK_SIZE * CHUNK_SIZE;
	if (whole_chunks > staging->released)
		fallocate(staging->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  staging->released, whole_chunks - staging->released);
	staging->released = whole_chunks;
}

struct error *staging_read(struct staging *staging, struct buffer *chunk)
{
	chunk->size = 0;
	ssize_t size = pread(staging->fd, must(buffer_reserve(chunk, CHUNK_SIZE)), CHUNK_SIZE,
			     staging->offset);
	if (size < 0)
		return error_from_errno(errno, "reading the target's %s", staging->path);
	if (staging->discarding)
		return error_new("the output fell behind by more than the %s that the target's %s "
				 "can safely hold",
				 text_size(staging->max_unread).text, staging->path);
	chunk->size = size;
	staging->offset += size;
	release_what_was_read(staging);
	return NULL;
}

void staging_discard(struct staging *staging)
{
	staging->discarding = true;
}
