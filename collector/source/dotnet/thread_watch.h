// Tells whether a thread of another process is in the wait where it idles.
//
// That it sleeps is not enough: on a full CPU it sleeps on locks, too, for as long as their holders
// wait for their turn. So the idle wait is learnt, as the stack pointer at which the thread has
// once slept for a long time. From then on, one look is enough.
#pragma once

#include "nettrace/util.h"

enum thread_sight {
	THREAD_GONE,
	THREAD_HALTED, // Stopped or frozen.
	THREAD_AT_WORK, // Or in a wait that is not known to be the idle one.
	THREAD_IDLE,
};

struct thread_watch {
	uint32_t pid, tid;
	int status_fd;
	bool place_is_hidden;
	bool slept_through; // It has not run between the last two looks.
	bool fell_asleep; // It has gone to sleep between them, at least once.
	char state;
	uint64_t sleeps, since_ns;
	uint64_t place, idle_place; // Stack pointers; 0 if unknown.
};

void thread_watch_init(struct thread_watch *watch, uint32_t pid, uint32_t tid);
void thread_watch_deinit(struct thread_watch *watch);
// Call it before each thread_watch_judge.
void thread_watch_look(struct thread_watch *watch, uint64_t now_ns);
// Only for a thread whose sleep is not known to have another cause, such as a full socket.
enum thread_sight thread_watch_judge(struct thread_watch *watch, uint64_t now_ns);
