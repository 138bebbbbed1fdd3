// What the threads of one process did in an interval, and who had each CPU meanwhile.
#pragma once

#include "collector/analysis/episode.h"
#include "collector/analysis/sched/history.h"

struct segment {
	struct interval when;
	enum lane_state state;
	uint16_t cpu;
	const struct sched_event *throttle; // If throttled.
	// If blocked. It may have been woken after the whole interval; the waker is 0 if unknown.
	enum thread_state asleep_as;
	uint32_t waker_tid;
	uint64_t woken_ns;
	bool began_asleep; // If unknown: it went to sleep, and the switch back to it is missing.
};

// A throttle, a stall or a steal.
struct holdup {
	struct interval when;
	uint64_t amount; // The time that the latter two took of its interval.
	const struct sched_event *note;
};

struct holdups {
	struct holdup *items;
	size_t count, capacity;
};

struct timeline {
	uint32_t tid;
	ARRAY(struct segment) segments; // They cover the interval.
	struct holdups throttles, stalls, steals;
	struct holdups shortages; // The stalls that are more than the first touch of a page.
	// Where it was last. Nothing was seen of one that stays PLACE_UNSEEN.
	enum {
		PLACE_UNSEEN,
		PLACE_ON_CPU,
		PLACE_OFF_CPU
	} place;
	enum thread_state left_as;
	uint16_t cpu;

	// The caller's.
	bool leading; // As in a lane.
	void *own;
};

// The time between two recorded switches. Other switches may lie within it if the holders differ.
struct cpu_slice {
	struct interval when;
	struct holder first, last;
	bool first_known, last_known;
};

struct cpu_timeline {
	ARRAY(struct cpu_slice) slices;
};

// All zeros is an empty one. Its arrays are reused from one interval to the next.
struct thread_states {
	uint32_t pid;
	struct interval when;
	bool thinned;
	size_t thread_count; // Of `threads`; the rest are spare.
	ARRAY(struct timeline) threads;
	struct map by_tid;
	ARRAY(struct cpu_timeline) cpus;
	ARRAY(const struct sched_event *) marks; // Of the process, within the interval.
};

#define thread_states_for_each(thread, states)                     \
	for (struct timeline * (thread) = (states)->threads.items; \
	     (thread) && (thread) < (states)->threads.items + (states)->thread_count; (thread)++)

// Has a timeline for each of `tids`, and then for each other thread that was seen. It holds until
// the history changes. With `look_ahead`, waits that end after the interval are told apart too.
void thread_states_build(struct thread_states *states, const struct sched_history *history,
			 uint32_t pid, struct interval when, const uint32_t *tids, size_t tid_count,
			 bool look_ahead);
void thread_states_deinit(struct thread_states *states);
struct timeline *thread_states_find(const struct thread_states *states, uint32_t tid); // Or NULL.
// How much of an interval went to a thread's stalls, or steals.
uint64_t holdups_ns(const struct holdups *holdups, struct interval interval);
// `states` has a bit for each enum lane_state.
uint64_t timeline_ns(const struct timeline *thread, unsigned states, struct interval interval);

// picture.c: gives the episode its lanes and CPUs. Call it before any time is charged.
void thread_states_draw(const struct thread_states *states, struct episode *episode,
			const struct model *model);
char *holder_name(const struct model *model, struct holder holder);
