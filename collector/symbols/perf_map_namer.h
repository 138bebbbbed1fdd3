// Names generated code from the perf maps that processes write of their own accord.
#pragma once

#include "collector/model/model.h"

struct module_store;

// All zeros but for the store is an empty one.
struct perf_map_namer {
	struct module_store *store;
	struct map processes; // By serial.
	size_t entry_count;
};

void perf_map_namer_name(struct perf_map_namer *namer, struct model *model, struct process *process,
			 uint64_t address);
// Renames what new code has replaced since.
void perf_map_namer_refresh(struct perf_map_namer *namer, struct model *model);
void perf_map_namer_forget(struct perf_map_namer *namer, const struct process *process);
void perf_map_namer_deinit(struct perf_map_namer *namer);
