// Infers how to leave a frame from its machine code, where there is no call-frame information:
// JIT and ReadyToRun code, stubs, and musl. Each architecture has its own implementation.
#pragma once

#include "collector/platform/files/target_file.h"
#include "collector/unwind/code_blocks.h"
#include "collector/unwind/rule.h"

// Code in a file, or in a process's /proc/PID/mem. Only offsets in [start, end) are read.
struct code_source {
	int fd;
	uint64_t start, end;
	uint32_t pid; // 0 for a file.
	struct code_blocks *blocks; // Optional, as is the time of the sample.
	uint64_t sampled_ns;
};

// Adds a branch's target to those that a search has been to, unless it is known or they are full.
static inline bool first_visit(uint64_t *targets, size_t *count, size_t capacity, uint64_t target)
{
	for (size_t i = 0; i < *count; i++)
		if (targets[i] == target)
			return false;
	if (*count == capacity)
		return false;
	targets[(*count)++] = target;
	return true;
}

// As pread, for an offset within the source.
static inline ssize_t code_source_read(const struct code_source *source, void *data, size_t size,
				       uint64_t offset)
{
	size = min_u64(size, source->end - offset);
	return source->pid ? code_blocks_read(source, data, size, offset)
			   : target_file_read(source->fd, data, size, offset);
}

// The rule for the instruction at `offset`, which is a return address if `returning`. The
// registers are those of one such frame; they only choose between rules that mean the same.
struct unwind_rule unwind_code_rule(const struct code_source *source, uint64_t offset,
				    bool returning, const struct registers *registers);
// Changes a rule from call-frame information where the code knows better. Some compilers,
// NativeAOT among them, leave epilogues out.
void unwind_code_correct(const struct code_source *source, uint64_t offset, bool returning,
			 struct unwind_rule *rule);
