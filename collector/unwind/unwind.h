// Turns a thread's registers and a copy of its stack into the addresses of its callers.
#pragma once

#include "collector/unwind/cache.h"
#include "collector/unwind/space.h"

struct thread_capture {
	struct registers registers;
	struct stack_memory memory;
	uint64_t initial_sp; // What the kernel gave the process's first thread, or 0.
	uint64_t time_ns; // 0 if unknown.
};

struct unwind_result {
	bool whole; // The last frame is the thread's root.
	bool met_unmapped; // An address on the way was in no known mapping.
};

// Appends at least one frame, innermost first, until `*count` reaches `capacity`. A caller is its
// return address less one. FRAME_CUT is left to the caller.
struct unwind_result unwind(struct unwind_cache *cache, struct unwind_space *space,
			    const struct thread_capture *capture, uint64_t *frames, uint32_t *count,
			    uint32_t capacity);
