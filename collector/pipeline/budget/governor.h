// Keeps a recording within its budget: measures, lets the policy decide, and tells the sources.
// For the pipeline's thread, unless said otherwise.
#pragma once

#include "collector/model/model.h"
#include "collector/source/source.h"

struct governor;

struct governor *governor_create(const struct source_context *context, const struct model *model,
				 struct dotnet_source *dotnet);
void governor_destroy(struct governor *governor); // Accepts NULL.
void governor_write(struct governor *governor, const struct record *record);
// Every record before `position_ns` has been written.
void governor_advance(struct governor *governor, uint64_t position_ns, uint64_t now_ns);

// The rest is for any thread.
// Has no effect if either the new budget or the old is off.
void governor_resize(struct governor *governor, struct budget budget);
void governor_stop(struct governor *governor); // Before the sources do. Accepts NULL.

struct spending {
	double budget; // In cores; 0 for none.
	uint64_t bpf_ns, in_targets_ns; // So far. The second is an estimate.
	uint64_t reduced[DETAIL_SUBJECTS]; // The processes of which less is being recorded.
};

struct spending governor_spending(struct governor *governor);
