// A thread that does a round of work at intervals of its own choosing, or when there is input.
#pragma once

#include <pthread.h>

#include "nettrace/base/error.h"

// Returns the time until the next round.
typedef uint64_t ticker_round(void *context);

struct ticker {
	ticker_round *round;
	void *context;
	int ready_fd; // Being readable starts a round early; -1 for none.

	bool running;
	_Atomic bool stopping;
	int wake_fd;
	pthread_t thread;
};

// Set the first three members, and zero the rest. The thread receives no signals.
struct error *ticker_start(struct ticker *ticker, const char *name);
// Waits for the round in progress. Accepts one that was not started.
void ticker_stop(struct ticker *ticker);
