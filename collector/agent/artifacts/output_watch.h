// Looks at the output directory on a thread of its own, so that a mount that hangs holds up
// neither a health check nor the stop. Any thread.
#pragma once

#include "collector/agent/artifacts/artifacts.h"

struct output_watch;

struct output_state {
	int trouble; // As artifacts_trouble; ETIMEDOUT if the directory does not answer.
	uint64_t count, size; // Of the artifacts, as last seen.
};

struct error *output_watch_start(struct artifacts *artifacts, struct output_watch **out);
// Waits a second at most.
struct output_state output_watch_look(struct output_watch *watch);
// From now on, ends the program if the directory does not answer for some seconds.
void output_watch_guard_stop(struct output_watch *watch);
void output_watch_stop(struct output_watch *watch); // Accepts NULL.
