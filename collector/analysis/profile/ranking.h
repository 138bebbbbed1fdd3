// What took the most time in a profile.
#pragma once

#include "collector/analysis/profile/profile.h"

struct ranked {
	uint32_t index; // Into one of the profile's arrays.
	uint64_t self_ns, total_ns;
};

// The functions below return one, largest first and without what took no time.
struct ranking {
	struct ranked *items;
	size_t count, capacity;
};

void ranking_deinit(struct ranking *ranking);
#define scoped_ranking scoped(ranking_deinit)
void ranking_limit(struct ranking *ranking, size_t count);

// Of frames. A total counts each stack once, however deep a recursion. Every wait ends in the
// scheduler, so its self time goes to the innermost frame that says something: the program's own
// managed code, or else the framework's, or else native code.
struct ranking rank_methods(const struct profile *profile, enum profile_metric metric,
			    bool by_total);
// Of one frame for each module, by self time.
struct ranking rank_modules(const struct profile *profile, enum profile_metric metric);
// Of the frames that call, or are called by, the frame. Only totals are set, as below.
struct ranking rank_callers(const struct profile *profile, enum profile_metric metric,
			    uint32_t frame);
struct ranking rank_callees(const struct profile *profile, enum profile_metric metric,
			    uint32_t frame);
// Of frames by total: those that have the name, without parameters or namespace if need be, or
// else those whose name contains it.
struct ranking rank_matches(const struct profile *profile, enum profile_metric metric,
			    const char *name);

// By running time, and then by waiting time.
struct ranking rank_processes(const struct profile *profile);
struct ranking rank_threads(const struct profile *profile, enum profile_metric metric);
// Of all wake-ups: by thread, and within a thread the largest first.
struct ranking rank_wakeups(const struct profile *profile);
// One thread's part of that, borrowed.
struct ranking wakeups_of(const struct profile *profile, const struct ranking *wakeups,
			  uint32_t thread);
