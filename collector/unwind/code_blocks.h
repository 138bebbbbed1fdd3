// Copies of the JIT code that was read lately. Each read of a process's memory is a round trip to a
// proxy, and the samples of one round often lie close together. One thread only.
#pragma once

#include <sys/types.h>

#include "nettrace/base/util.h"

struct code_blocks;
struct code_source;

struct code_blocks *code_blocks_create(void); // To be freed with free().
// As pread. A copy serves only samples that are older than it, so it hides no new code.
ssize_t code_blocks_read(const struct code_source *source, void *data, size_t size,
			 uint64_t offset);
