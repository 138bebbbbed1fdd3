#include "collector/source/dotnet/thread_watch.h"

#include <fcntl.h>
#include <inttypes.h>

#include "collector/platform/cgroup.h"
#include "collector/platform/procfs.h"

#define LONG_SLEEP_NS (600 * NS_PER_MS)
// Once a place is known, a sleep elsewhere is far more likely to be on a lock.
#define LONG_SLEEP_ELSEWHERE_NS (5 * NS_PER_S)

void thread_watch_init(struct thread_watch *watch, uint32_t pid, uint32_t tid)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%" PRIu32 "/task/%" PRIu32 "/status", pid, tid);
	*watch = (struct thread_watch){ .pid = pid,
					.tid = tid,
					.status_fd = open(path, O_RDONLY | O_CLOEXEC) };
}

void thread_watch_deinit(struct thread_watch *watch)
{
	close_fd(&watch->status_fd);
}

// The cgroup v2 freezer leaves the state at 'S', and shows only in where the thread sleeps.
static bool is_frozen(const struct thread_watch *watch)
{
	scoped_buffer struct buffer text = { 0 };
	if (!procfs_read(&text, "/proc/%" PRIu32 "/task/%" PRIu32 "/wchan", watch->pid,
			 watch->tid) ||
	    !text.size || text.data[0] == '0')
		return cgroup_frozen(watch->pid);
	return strstr(buffer_text(&text), "freez") || strstr(buffer_text(&text), "get_signal");
}

// The file has a system call's number and six arguments, then the stack pointer. It takes the
// right to trace the process, and each refusal may be logged.
static uint64_t read_place(struct thread_watch *watch)
{
	scoped_buffer struct buffer text = { 0 };
	if (watch->place_is_hidden)
		return 0;
	if (!procfs_read(&text, "/proc/%" PRIu32 "/task/%" PRIu32 "/syscall", watch->pid,
			 watch->tid)) {
		watch->place_is_hidden = errno == EPERM || errno == EACCES;
		return 0;
	}
	char *at = (char *)buffer_text(&text);
	uint64_t value = 0;
	for (int i = 0; i < 8; i++)
		value = strtoull(at, &at, 0);
	return value;
}

void thread_watch_look(struct thread_watch *watch, uint64_t now_ns)
{
	char text[8 * KIB];
	ssize_t size = pread(watch->status_fd, text, sizeof(text) - 1, 0);
	text[size > 0 ? size : 0] = '\0';
	static const char key[] = "\nState:\t";
	const char *line = strstr(text, key);
	uint64_t sleeps = 0;
	char state = '\0';
	if (line && procfs_keyed_number(text, "voluntary_ctxt_switches:", &sleeps))
		state = line[strlen(key)];

	watch->fell_asleep = sleeps != watch->sleeps;
	watch->slept_through = state == 'S' && watch->state == 'S' && !watch->fell_asleep;
	if (watch->slept_through)
		return;
	watch->sleeps = sleeps;
	watch->since_ns = now_ns;
	watch->place = state == 'S' ? read_place(watch) : 0;
	// The cgroup v1 freezer shows as 'D'.
	if ((state == 'S' && is_frozen(watch)) || (state == 'D' && cgroup_frozen(watch->pid)))
		state = 'T';
	watch->state = state;
}

enum thread_sight thread_watch_judge(struct thread_watch *watch, uint64_t now_ns)
{
	if (!watch->state || watch->state == 'Z' || watch->state == 'X')
		return THREAD_GONE;
	if (watch->state == 'T' || watch->state == 't')
		return THREAD_HALTED;
	if (watch->state != 'S')
		return THREAD_AT_WORK;
	if (watch->place && watch->place == watch->idle_place)
		return THREAD_IDLE;
	if (now_ns - watch->since_ns <
	    (watch->idle_place ? LONG_SLEEP_ELSEWHERE_NS : LONG_SLEEP_NS))
		return THREAD_AT_WORK;
	watch->idle_place = watch->place;
	return THREAD_IDLE;
}
