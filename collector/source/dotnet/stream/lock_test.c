#include "collector/source/dotnet/stream/lock_test.h"

#include <inttypes.h>

#include "collector/platform/procfs.h"

// Far more than the runtime holds any lock for.
#define TURN_NS (2 * NS_PER_MS)
// The waiters of one condition variable use either of two words.
#define SAME_OBJECT_WITHIN 4

static bool read_of_thread(struct buffer *text, uint32_t pid, uint32_t tid, const char *name)
{
	return procfs_read(text, "/proc/%" PRIu32 "/task/%" PRIu32 "/%s", pid, tid, name);
}

const char *thread_wchan(uint32_t pid, uint32_t tid, struct buffer *storage)
{
	bool known = read_of_thread(storage, pid, tid, "wchan") && buffer_text(storage)[0] != '0';
	return known ? buffer_text(storage) : "";
}

// The file has a system call's number and six arguments, then the stack pointer.
bool thread_sleep_place(uint32_t pid, uint32_t tid, struct sleep_place *place)
{
	scoped_buffer struct buffer text = { 0 };
	if (!read_of_thread(&text, pid, tid, "syscall"))
		return false;
	char *at = (char *)buffer_text(&text);
	uint64_t values[8];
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

enum lock_verdict lock_test_run(struct lock_test *test, uint32_t pid, uint32_t tid, uint64_t futex)
{
	if (!test->begun) {
		test->begun = true;
		return has_other_waiter(test, pid, tid, futex) ? LOCK_CONTENDED : LOCK_UNDECIDED;
	}
	// Only the next look at the sleeper shows whether the last turn woke it.
	if (!test->runnable.count)
		return LOCK_NONE;
	for (size_t i = test->runnable.count; i-- > 0;)
		if (has_had_its_turn(pid, &test->runnable.items[i]))
			test->runnable.items[i] = test->runnable.items[--test->runnable.count];
	return LOCK_UNDECIDED;
}

void lock_test_reset(struct lock_test *test)
{
	array_deinit(&test->runnable);
	*test = (struct lock_test){ 0 };
}
