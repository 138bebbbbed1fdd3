// Asks processes about their .NET runtimes, all at once, so that a silent one delays no other.
#pragma once

#include "collector/diagnostics/ipc.h"

struct surveyed_runtime {
	uint32_t pid;
	struct runtime_info info; // All zeros if there is a `problem`.
	struct error *problem; // Why it did not answer. The code is ENOENT if it is not .NET.
	uint32_t server_gc_threads; // 0 under Workstation GC.
};

// One result for each pid, in their order.
struct surveyed_runtime *survey_runtimes(const uint32_t *pids, size_t count);
void survey_free(struct surveyed_runtime *runtimes, size_t count);
