// How many threads unwind, and how large their rings are.
#pragma once

#include "collector/record/config.h"

#define MAX_UNWINDERS 32

struct stack_sizing {
	unsigned unwinders; // CPUs are dealt out to them in turn.
	unsigned cpus_each; // Rounded up.
	size_t ring_size; // Of each one's BPF ring.
};

// For tests, BRAID_UNWINDERS in the environment sets the number.
struct stack_sizing stack_sizing_choose(const struct recording_config *config, unsigned online);
