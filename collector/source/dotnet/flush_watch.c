#include "collector/source/dotnet/flush_watch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "collector/platform/cgroup.h"
#include "collector/platform/clock.h"

#define SLEEP_OF_THE_THREAD_NS (105 * NS_PER_MS)
// A thread may lose its CPU between stamping an event and storing it.
#define MARGIN_NS (40 * NS_PER_MS)
#define UNSEEN_MARGIN_NS NS_PER_S
#define MAX_SEARCHES 10

void flush_watch_init(struct flush_watch *watch, uint32_t pid, unsigned major_version,
		      bool may_be_suspended)
{
	*watch = (struct flush_watch){ .pid = pid,
				       .major_version = major_version,
				       .may_be_suspended = may_be_suspended };
	struct id_list tids = { 0 };
	if (pid)
		procfs_threads(pid, &tids);
	array_for_each(tid, &tids)
		must_put(&watch->older_threads, *tid, watch);
	array_deinit(&tids);
}

static void close_thread(struct watched_thread *thread)
{
	close_fd(&thread->stat_fd);
	close_fd(&thread->wchan_fd);
}

void flush_watch_deinit(struct flush_watch *watch)
{
	while (watch->count)
		close_thread(&watch->threads[--watch->count]);
	map_deinit(&watch->older_threads);
}

static int open_of_thread(uint32_t pid, uint32_t tid, const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/task/%" PRIu32 "/%s", pid, tid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static struct watched_thread open_thread(uint32_t pid, uint32_t tid)
{
	return (struct watched_thread){ open_of_thread(pid, tid, "stat"),
					open_of_thread(pid, tid, "wchan") };
}

static bool read_text(int fd, char *text, size_t size)
{
	ssize_t got = pread(fd, text, size - 1, 0);
	text[got > 0 ? got : 0] = '\0';
	return got > 0;
}

// Its state, or 0 if it is gone. The cgroup v2 freezer leaves that at 'S', and shows only in
// where the thread sleeps; it is reported as 'T'.
static char state_of(const struct watched_thread *thread, uint32_t pid)
{
	char text[128];
	const char *name_end =
		read_text(thread->stat_fd, text, sizeof(text)) ? strrchr(text, ')') : NULL;
	if (!name_end || !name_end[1])
		return 0;
	char state = name_end[2];
	if (state != 'S')
		return state;
	if (!read_text(thread->wchan_fd, text, sizeof(text)) || text[0] == '0')
		return cgroup_frozen(pid) ? 'T' : 'S';
	return strstr(text, "freez") || strstr(text, "get_signal") ? 'T' : 'S';
}

static char state_of_main_thread(uint32_t pid)
{
	struct watched_thread thread = open_thread(pid, pid);
	char state = state_of(&thread, pid);
	close_thread(&thread);
	return state;
}

// The thread has the name of the one that made it: the diagnostics server's, or the main thread's
// if the runtime was still starting. Before .NET 8 the debugger's two threads look the same.
static void search(struct flush_watch *watch)
{
	struct id_list tids = { 0 };
	struct task_status main_thread = { 0 }, status;
	procfs_status(watch->pid, &main_thread);
	procfs_threads(watch->pid, &tids);
	size_t wanted = watch->major_version >= 8 ? 1 : FLUSH_WATCH_MAX_THREADS;
	const char *const names[] = { SERVER_THREAD_NAME, main_thread.name };
	for (size_t i = 0; i < ARRAY_SIZE(names) && !watch->count; i++) {
		// A rundown's thread has the server's name too, but does not last.
		const char *name = names[watch->may_be_suspended ? 1 - i : i];
		array_for_each(tid, &tids)
			if (watch->count < wanted && !map_get(&watch->older_threads, *tid) &&
			    procfs_status(*tid, &status) && strcmp(status.name, name) == 0)
				watch->threads[watch->count++] = open_thread(watch->pid, *tid);
	}
	array_deinit(&tids);
	if (watch->count || ++watch->searches == MAX_SEARCHES)
		map_deinit(&watch->older_threads);
}

static bool is_resting(struct flush_watch *watch, bool begun)
{
	if (!watch->pid)
		return true;
	if (!begun)
		return watch->may_be_suspended && state_of_main_thread(watch->pid) == 'S';
	if (watch->older_threads.count) {
		// Threads name themselves only once they run, so the first look may mislead.
		if (watch->searches)
			search(watch);
		else
			watch->searches++;
		if (!watch->count)
			return false;
	}
	if (!watch->count) {
		char state = state_of_main_thread(watch->pid);
		return state != 'T' && state != 't';
	}
	for (size_t i = 0; i < watch->count; i++) {
		char state = state_of(&watch->threads[i], watch->pid);
		if (state && state != 'S')
			return false;
	}
	return true;
}

uint64_t flush_watch_look(struct flush_watch *watch, int socket_fd, bool begun)
{
	uint64_t now_ns = clock_now_ns();
	int unread = 0;
	// In this order: a thread that sleeps in a write has left the socket full.
	if (!is_resting(watch, begun) || ioctl(socket_fd, FIONREAD, &unread) < 0 || unread)
		return watch->settled_ns;
	if (now_ns >= watch->rested_ns + SLEEP_OF_THE_THREAD_NS) {
		watch->settled_ns =
			sub_or_zero(watch->rested_ns, watch->pid ? MARGIN_NS : UNSEEN_MARGIN_NS);
		watch->rested_ns = clock_now_ns();
	}
	return watch->settled_ns;
}
