// Asks processes about their .NET runtimes, all at once, so that a silent one delays no other.
#pragma once

#include "collector/diagnostics/ipc.h"

struct queried_runtime {
	uint32_t pid;
	struct runtime_info info; // All zeros if there is a `problem`.
	struct error *problem; // Why it did not answer. The code is ENOENT if it is not .NET.
	uint32_t server_gc_threads; // 0 under Workstation GC.
};

// One result for each pid, in their order.
struct queried_runtime *runtime_query_run(const uint32_t *pids, size_t count);
void runtime_query_free(struct queried_runtime *runtimes, size_t count);
