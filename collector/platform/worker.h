// A background thread that sleeps until it is woken, a time has passed, or it is told to stop.
#pragma once

#include <stdatomic.h>

#include "collector/base/lock.h"
#include "nettrace/base/error.h"

// All zeros is one that has not started, and may be woken or stopped.
struct worker {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool started, woken;
	atomic_bool stopping;
};

struct error *worker_start(struct worker *worker, const char *name, void *(*run)(void *),
			   void *context);
void worker_wake(struct worker *worker); // Any thread; never waits for the worker.
// For the worker itself. False once it should stop.
bool worker_sleep(struct worker *worker, uint64_t duration_ns);
void worker_stop(struct worker *worker); // Waits for its end.

// The wait before the next try: doubles from 1 s to `max_ns`, give or take a quarter so that
// the nodes of a cluster do not all return at once.
uint64_t retry_delay_ns(unsigned failures, uint64_t max_ns);
