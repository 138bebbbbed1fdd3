// One pause as timelines: the state of each thread of its process, and who had each CPU.
#pragma once

#include "collector/analysis/gc/pauses.h"
#include "collector/analysis/sched/history.h"

// Every element of a timeline begins with one. They are in order, and do not overlap.
struct interval {
	uint64_t start_ns, end_ns;
};

struct segment {
	struct interval when;
	enum lane_state state;
	enum thread_state asleep_as; // If blocked.
	uint16_t cpu;
	uint32_t waker_tid;
	const struct sched_event *throttle; // If throttled.
};

struct episode {
	struct interval when;
	uint64_t amount; // The time that a stall took of its interval.
	const struct sched_event *note;
};

struct join_wait {
	struct interval when;
	uint32_t id, releaser_tid; // The latter is 0 if no release was seen.
	uint64_t released_ns;
};

struct timeline {
	uint32_t tid;
	bool gc_thread;
	bool woken_by_restart;
	// When it was asked to reach a safe point; 0 if never.
	uint64_t first_signal_ns, last_signal_ns;
	ARRAY(struct segment) segments; // They cover the pause.
	ARRAY(struct episode) throttles, stalls;
	ARRAY(struct join_wait) waits;

	// While it is being built.
	enum {
		PLACE_UNSEEN,
		PLACE_ON_CPU,
		PLACE_OFF_CPU
	} place;
	enum thread_state left_as;
	uint16_t cpu;
	uint32_t led_join_id;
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

// The times of a pause, in order.
struct phases {
	uint64_t start_ns, suspended_ns, restarting_ns, end_ns;
	uint32_t pid, suspender_tid, restarter_tid;
};

// All zeros is an empty one. Its arrays are reused from pause to pause.
struct thread_states {
	struct phases phases;
	bool has_joins;
	size_t thread_count; // Of `threads`; the rest are spare.
	ARRAY(struct timeline) threads;
	struct map by_tid;
	ARRAY(struct cpu_timeline) cpus;
};

#define thread_states_for_each(thread, states)                     \
	for (struct timeline * (thread) = (states)->threads.items; \
	     (thread) && (thread) < (states)->threads.items + (states)->thread_count; (thread)++)

// With `look_ahead`, waits that end after the pause are told apart too.
void thread_states_build(struct thread_states *states, const struct sched_history *log,
			 const struct model *model, const struct phases *phases, bool look_ahead);
void thread_states_deinit(struct thread_states *states);
struct timeline *thread_states_find(const struct thread_states *states, uint32_t tid); // Or NULL.

// The index of the first element that ends after a time, or the count.
size_t intervals_find(const void *items, size_t count, size_t item_size, uint64_t time_ns);
#define timeline_find(array, time_ns) \
	intervals_find((array)->items, (array)->count, sizeof(*(array)->items), time_ns)

// Visits the elements that overlap an interval.
#define timeline_for_each(item, array, interval)                                                 \
	for (__auto_type item =                                                                  \
		     (array)->count ? (array)->items + timeline_find(array, (interval).start_ns) \
				    : NULL;                                                      \
	     (item) && (item) < (array)->items + (array)->count &&                               \
	     (item)->when.start_ns < (interval).end_ns;                                          \
	     (item)++)

static inline uint64_t interval_length(struct interval interval)
{
	return sub_or_zero(interval.end_ns, interval.start_ns);
}

static inline struct interval interval_common(struct interval a, struct interval b)
{
	return (struct interval){ max_u64(a.start_ns, b.start_ns), min_u64(a.end_ns, b.end_ns) };
}

// How much of an interval within one segment the thread spent waiting for memory.
uint64_t timeline_fault_ns(const struct timeline *thread, const struct segment *segment,
			   struct interval interval);
