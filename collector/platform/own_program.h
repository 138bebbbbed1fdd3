// Starts this very program again, for a job that must be able to outlive the collector. A fork
// would keep a copy of the collector's memory and rings.
#pragma once

#include <sys/types.h>

#include "nettrace/base/util.h"

struct own_program {
	const char *name, *argument;
	int input_fd, output_fd; // All that it inherits. The second may be -1.
	bool own_session; // So that what ends the collector's process group spares it.
	int error_fd; // Beside an output, it may inherit this too; 0 for none.
};

// It has all signals blocked. Returns an error code, or 0.
int own_program_start(const struct own_program *program, pid_t *pid);
