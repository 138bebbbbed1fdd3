#include "collector/source/dotnet/stream/thread_watch.h"

#include <fcntl.h>
#include <inttypes.h>

#include "collector/base/text.h"
#include "collector/platform/cgroup/cgroup.h"
#include "collector/platform/procfs.h"

// Longer than the sleep between two flushes.
#define LONG_SLEEP_NS (150 * NS_PER_MS)
// If the stack pointer cannot be read, a sleep this long counts as the idle wait.
#define LONG_UNSEEN_SLEEP_NS (1500 * NS_PER_MS)
// Far more than the runtime holds any lock for.
#define TURN_NS (2 * NS_PER_MS)
// The waiters of one condition variable use either of two words.
#define SAME_OBJECT_WITHIN 4

enum lock_verdict {
	LOCK_UNDECIDED, // Ask again later.
	LOCK_CONTENDED,
	LOCK_NONE,
};

static bool read_of_thread(struct buffer *text, uint32_t pid, uint32_t tid, const char *name)
{
	return procfs_read(text, "/proc/%" PRIu32 "/task/%" PRIu32 "/%s", pid, tid, name);
}

// Where the kernel has put a thread to sleep; "" if it is on a run queue, or the kernel cannot say.
static const char *thread_wchan(uint32_t pid, uint32_t tid, struct buffer *storage)
{
	bool known = read_of_thread(storage, pid, tid, "wchan") && buffer_text(storage)[0] != '0';
	return known ? buffer_text(storage) : "";
}

// Only for a thread with a wchan: for one on a run queue, the kernel would make us wait until it
// has run. Takes the right to trace the process, and leaves the cause of a failure in errno.
static bool thread_sleep_place(uint32_t pid, uint32_t tid, struct sleep_place *place)
{
	scoped_buffer struct buffer text = { 0 };
	if (!read_of_thread(&text, pid, tid, "syscall"))
		return false;
	char *at = (char *)buffer_text(&text);
	uint64_t values[8]; // A system call's number and six arguments, then the stack pointer.
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = strtoull(at, &at, 0);
	*place = (struct sleep_place){ values[7], values[1] };
	return true;
}

// UINT64_MAX if it is gone.
static uint64_t cpu_time_ns(uint32_t pid, uint32_t tid)
{
	scoped_buffer struct buffer text = { 0 };
	return read_of_thread(&text, pid, tid, "schedstat") ? strtoull(buffer_text(&text), NULL, 10)
							    : UINT64_MAX;
}

// Notes the runnable threads, unless it finds another waiter.
static bool has_other_waiter(struct lock_test *test, uint32_t pid, uint32_t tid, uint64_t futex)
{
	scoped_buffer struct buffer storage = { 0 };
	struct id_list tids = { 0 };
	procfs_threads(pid, &tids);
	bool found = false;
	for (size_t i = 0; i < tids.count && !found; i++) {
		uint32_t other = tids.items[i];
		const char *wchan = thread_wchan(pid, other, &storage);
		struct sleep_place place;
		if (!*wchan)
			*array_add(&test->runnable) =
				(struct runnable_thread){ other, cpu_time_ns(pid, other) };
		else if (other != tid && strstr(wchan, "futex") &&
			 thread_sleep_place(pid, other, &place))
			found = place.first_argument + SAME_OBJECT_WITHIN - futex <=
				2 * SAME_OBJECT_WITHIN;
	}
	array_deinit(&tids);
	return found;
}

static bool has_had_its_turn(uint32_t pid, const struct runnable_thread *thread)
{
	scoped_buffer struct buffer storage = { 0 };
	struct process_stat stat;
	return thread->cpu_ns == UINT64_MAX ||
	       cpu_time_ns(pid, thread->tid) >= thread->cpu_ns + TURN_NS ||
	       !read_of_thread(&storage, pid, thread->tid, "stat") ||
	       !procfs_parse_stat(buffer_text(&storage), &stat) || stat.state != 'R';
}

// A lock that stays taken has other waiters, or a holder that waits for a CPU. So a sleep is not on
// a lock if nobody shares its futex, and it goes on after every runnable thread has had a turn.
static enum lock_verdict lock_test_run(struct lock_test *test, uint32_t pid, uint32_t tid,
				       uint64_t futex)
{
	if (!test->begun) {
		test->begun = true;
		return has_other_waiter(test, pid, tid, futex) ? LOCK_CONTENDED : LOCK_UNDECIDED;
	}
	// Decided one call after the last turn, so that a wake-up by that turn has been seen.
	if (!test->runnable.count)
		return LOCK_NONE;
	for (size_t i = test->runnable.count; i-- > 0;)
		if (has_had_its_turn(pid, &test->runnable.items[i]))
			test->runnable.items[i] = test->runnable.items[--test->runnable.count];
	return LOCK_UNDECIDED;
}

static void lock_test_reset(struct lock_test *test)
{
	array_deinit(&test->runnable);
	*test = (struct lock_test){ 0 };
}

void thread_watch_init(struct thread_watch *watch, uint32_t pid, uint32_t tid)
{
	struct short_text path = text_format("/proc/%" PRIu32 "/task/%" PRIu32 "/status", pid, tid);
	*watch = (struct thread_watch){ .pid = pid,
					.tid = tid,
					.status_fd = open(path.text, O_RDONLY | O_CLOEXEC) };
}

void thread_watch_deinit(struct thread_watch *watch)
{
	close_fd(&watch->status_fd);
	lock_test_reset(&watch->lock_test);
}

// Returns the real state of a sleeping thread: the cgroup v2 freezer shows only in its wchan.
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
	// The kernel may log each refusal, so after one we stop asking.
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
