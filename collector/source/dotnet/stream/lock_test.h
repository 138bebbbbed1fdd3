// Tells a thread's sleep on a lock from one on an event, by looking at the rest of its process.
//
// A lock that is long in coming has other waiters, or a holder that waits for a CPU. So a sleep is
// on no lock if nobody shares its futex, and it outlasts a turn of every thread that was runnable.
#pragma once

#include "collector/base/memory.h"

struct sleep_place {
	uint64_t stack_pointer, first_argument; // Zero if unknown.
};

// Where the kernel has put a thread to sleep; "" if it is on a run queue, or the kernel cannot say.
const char *thread_wchan(uint32_t pid, uint32_t tid, struct buffer *storage);
// Only for a thread with a wchan: for one on a run queue, the kernel would make us wait until it
// has run. Takes the right to trace the process, and leaves the cause of a failure in errno.
bool thread_sleep_place(uint32_t pid, uint32_t tid, struct sleep_place *place);

struct lock_test {
	bool begun;
	ARRAY(struct runnable_thread {
		uint32_t tid;
		uint64_t cpu_ns;
	})
	runnable;
};

enum lock_verdict {
	LOCK_UNDECIDED, // Ask again later.
	LOCK_CONTENDED,
	LOCK_NONE,
};

// Start from zeros, and reset it whenever the thread has woken.
enum lock_verdict lock_test_run(struct lock_test *test, uint32_t pid, uint32_t tid, uint64_t futex);
void lock_test_reset(struct lock_test *test);
