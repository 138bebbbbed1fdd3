// Tells whether a thread of another process is in the wait where it idles.
//
// That it sleeps is not enough: on a full CPU it sleeps on locks too, for seconds, while their
// holders wait for their turn. So the idle wait is learnt, as the stack pointer of a long sleep
// that is shown to be on no lock. From then on, one look is enough.
#pragma once

#include "collector/base/memory.h"

struct sleep_place {
	uint64_t stack_pointer, first_argument; // Zero if unknown.
};

struct runnable_thread {
	uint32_t tid;
	uint64_t cpu_ns;
};

// Tells a sleep on a lock from one on an event. It is reset whenever the thread has woken.
struct lock_test {
	bool begun;
	ARRAY(struct runnable_thread) runnable;
};

enum thread_sight {
	THREAD_GONE,
	THREAD_HALTED, // Stopped or frozen.
	THREAD_AT_WORK, // Or in a wait that is not known to be the idle one.
	THREAD_IDLE,
};

struct thread_watch {
	uint32_t pid, tid;
	int status_fd;
	bool shows_wchan; // Some kernels never do.
	bool place_is_hidden;
	bool slept_through; // It has not run between the last two looks.
	bool fell_asleep; // It has gone to sleep between them, at least once.
	char state;
	uint64_t sleeps, since_ns;
	struct sleep_place place;
	uint64_t idle_stack_pointer;
	struct lock_test lock_test;
};

void thread_watch_init(struct thread_watch *watch, uint32_t pid, uint32_t tid);
void thread_watch_deinit(struct thread_watch *watch);
// Call it before each thread_watch_judge.
void thread_watch_look(struct thread_watch *watch, uint64_t now_ns);
// Only for a thread whose sleep is not known to have another cause, such as a full socket.
enum thread_sight thread_watch_judge(struct thread_watch *watch, uint64_t now_ns);
