// What weighs most in a profile.
#pragma once

#include "collector/analysis/profile/profile.h"

struct ranked {
	uint32_t index; // Into one of the profile's arrays.
	uint64_t self, total;
};

// The functions below return one, largest first and without what weighs nothing.
struct ranking {
	struct ranked *items;
	size_t count, capacity;
};

void ranking_deinit(struct ranking *ranking);
#define scoped_ranking scoped(ranking_deinit)
void ranking_limit(struct ranking *ranking, size_t count);

// Of frames. A total counts each stack once, however deep a recursion. Every wait ends in the
// scheduler, and every event in the runtime, so their own share goes to the innermost frame that
// says something: the program's managed code, or else the framework's, or else native code.
struct ranking rank_methods(const struct profile *profile, unsigned which, bool by_total);
// Of a measure's labels, and of the frames that one label's stacks belong to. Use their totals.
struct ranking rank_labels(const struct profile *profile, unsigned which);
struct ranking rank_sites(const struct profile *profile, unsigned which, uint32_t label);
// Of one frame for each module, by self time.
struct ranking rank_modules(const struct profile *profile, unsigned which);
// Of the frames that call, or are called by, the frame. Only totals are set, as below.
struct ranking rank_callers(const struct profile *profile, unsigned which, uint32_t frame);
struct ranking rank_callees(const struct profile *profile, unsigned which, uint32_t frame);
// Of frames by total: those that have the name, without parameters or namespace if need be, or
// else those whose name contains it.
struct ranking rank_matches(const struct profile *profile, unsigned which, const char *name);

// By running time, and then by waiting time.
struct ranking rank_processes(const struct profile *profile);
struct ranking rank_threads(const struct profile *profile, unsigned which);
// Of all wake-ups: by thread, and within a thread the largest first.
struct ranking rank_wakeups(const struct profile *profile);
// One thread's part of that, borrowed.
struct ranking wakeups_of(const struct profile *profile, const struct ranking *wakeups,
			  uint32_t thread);
