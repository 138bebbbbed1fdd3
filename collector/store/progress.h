// Shows on a terminal how far the reading of files has come, once it has taken a while.
#pragma once

#include "nettrace/base/util.h"

#define PROGRESS_STRIDE 16384 // Records between two calls of progress_show.

struct progress {
	uint64_t due_ns;
	bool shown;
};

// A size of 0 is unknown.
void progress_show(struct progress *progress, const char *what, uint64_t position, uint64_t size);
void progress_end(struct progress *progress);
