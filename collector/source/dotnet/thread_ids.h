// Gives the threads of a runtime in another PID namespace the ids that they have in the trace.
// One thread only; all zeros is a process that shares our namespace.
#pragma once

#include "collector/merge/merger.h"
#include "nettrace/base/map.h"

struct thread_ids {
	bool foreign;
	// For a process that we cannot see, where its threads get made-up ids from; else NULL.
	_Atomic uint32_t *next_made_up_id;
	struct map by_local_tid, local_tids;
	uint64_t scanned_ns;
};

void thread_ids_deinit(struct thread_ids *ids);
// Changes the record's tid, or else flags it for the model, which knows the threads that have
// already exited.
void thread_ids_translate(struct thread_ids *ids, struct merger_input *input,
			  struct record *record);
