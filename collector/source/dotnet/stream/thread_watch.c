#include "collector/source/dotnet/stream/thread_watch.h"

#include <fcntl.h>
#include <inttypes.h>

#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/procfs.h"

// Longer than the sleep between two flushes.
#define LONG_SLEEP_NS (150 * NS_PER_MS)
// Where its place cannot be seen, only its length speaks for a sleep.
#define LONG_UNSEEN_SLEEP_NS (1500 * NS_PER_MS)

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
	lock_test_reset(&watch->lock_test);
}

// Returns the state that it amounts to. The cgroup v2 freezer shows only in where a thread sleeps.
static char look_at_sleep(struct thread_watch *watch)
{
	scoped_buffer struct buffer storage = { 0 };
	const char *wchan = thread_wchan(watch->pid, watch->tid, &storage);
	if (!*wchan && watch->shows_wchan)
		return 'R';
	if (!*wchan)
		return cgroup_frozen(watch->pid) ? 'T' : 'S';
	watch->shows_wchan = true;
	if (strstr(wchan, "freez") || strstr(wchan, "get_signal"))
		return 'T';
	// Each refusal may be logged, so one is enough.
	if (!watch->place_is_hidden && !thread_sleep_place(watch->pid, watch->tid, &watch->place))
		watch->place_is_hidden = errno == EPERM || errno == EACCES;
	return 'S';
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
	watch->place = (struct sleep_place){ 0 };
	lock_test_reset(&watch->lock_test);
	if (state == 'S')
		state = look_at_sleep(watch);
	else if (state == 'D' && cgroup_frozen(watch->pid)) // By the freezer of cgroup v1.
		state = 'T';
	watch->state = state;
}

static bool is_idle_wait(struct thread_watch *watch, uint64_t now_ns)
{
	uint64_t length_ns = now_ns - watch->since_ns;
	if (!watch->place.stack_pointer)
		return length_ns >= LONG_UNSEEN_SLEEP_NS;
	if (watch->place.stack_pointer != watch->idle_stack_pointer && length_ns >= LONG_SLEEP_NS) {
		enum lock_verdict verdict = lock_test_run(&watch->lock_test, watch->pid, watch->tid,
							  watch->place.first_argument);
		if (verdict == LOCK_NONE)
			watch->idle_stack_pointer = watch->place.stack_pointer;
		if (verdict == LOCK_CONTENDED) {
			lock_test_reset(&watch->lock_test);
			watch->since_ns = now_ns;
		}
	}
	return watch->place.stack_pointer == watch->idle_stack_pointer;
}

enum thread_sight thread_watch_judge(struct thread_watch *watch, uint64_t now_ns)
{
	if (!watch->state || watch->state == 'Z' || watch->state == 'X')
		return THREAD_GONE;
	if (watch->state == 'T' || watch->state == 't')
		return THREAD_HALTED;
	return watch->state == 'S' && is_idle_wait(watch, now_ns) ? THREAD_IDLE : THREAD_AT_WORK;
}
