// The things outside a recording that end it: signals, Enter, and a request from another thread.
#pragma once

#include <signal.h>

#include "nettrace/base/error.h"

struct stop_signals {
	int signal_fd, request_fd;
	bool watches_input;
	sigset_t old_mask;
};

enum stop_reason {
	STOP_NONE,
	STOP_SIGNAL,
	STOP_REQUEST, // Enter, too.
};

// With `take_signals` it blocks them, so call it before any thread is started.
struct error *stop_signals_init(struct stop_signals *stop, bool take_signals, bool stop_on_enter);
void stop_signals_deinit(struct stop_signals *stop);
void stop_signals_request(struct stop_signals *stop); // Any thread.
// Returns early, with STOP_NONE, if `other_fd` becomes readable. It may be -1.
enum stop_reason stop_signals_wait(struct stop_signals *stop, int other_fd, int timeout_ms);
