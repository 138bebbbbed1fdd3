// A command that is forked at once but held before its exec, so that it can be traced from its
// first instruction. If the collector dies before releasing it, it never runs.
#pragma once

#include <signal.h>

#include "nettrace/base/error.h"

struct launch;

struct launch_options {
	char **command;
	const char *environment; // One more "NAME=value".
	bool output_to_stderr;
	const sigset_t *signal_mask; // That the command is to have.
};

// Call it while the program has one thread.
struct error *launch_create(const struct launch_options *options, struct launch **out);
// Lets it run, and fails if its exec did.
struct error *launch_release(struct launch *launch);
uint32_t launch_pid(const struct launch *launch);
// Whether it has ended, and then its exit code as a shell gives it. It stays a zombie until the
// launch is destroyed, so its pid is not reused meanwhile.
bool launch_has_ended(struct launch *launch, int *exit_code);
int launch_end_fd(const struct launch *launch); // Readable once it has ended; may be -1.
// Sends SIGTERM if it still runs, and gives it some seconds to end. Accepts NULL.
void launch_destroy(struct launch *launch);
