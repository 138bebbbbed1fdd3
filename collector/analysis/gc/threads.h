// What a pause adds to the states of its threads: who works for the GC, joins, and signals.
#pragma once

#include "collector/analysis/sched/thread_states.h"

enum gc_mark {
	MARK_GC_THREAD, // The thread showed that it works for the GC.
	MARK_JOIN, // With whether it ends, its enum join_type, and its id.
	MARK_SIGNAL, // The thread was asked to reach a safe point.
};

// The values are those of the GCJoin event.
enum join_type {
	JOIN_LAST,
	JOIN_WAIT,
	JOIN_RESTART,
	JOIN_FIRST,
};

struct join_wait {
	struct interval when;
	uint32_t id, releaser_tid; // The latter is 0 if no release was seen.
	uint64_t released_ns;
};

// The times of a pause, in order.
struct phases {
	uint64_t start_ns, suspended_ns, restarting_ns, end_ns;
	uint32_t pid, suspender_tid, restarter_tid;
};

// A timeline's `own`. That of a GC thread is `leading`.
struct gc_thread {
	uint64_t first_signal_ns, last_signal_ns; // 0 if it got none.
	ARRAY(struct join_wait) waits;
	uint32_t led_join_id;
};

// All zeros is an empty one, and it is reused from pause to pause.
struct gc_threads {
	struct thread_states states;
	struct phases phases;
	bool has_joins;
	ARRAY(struct gc_thread) own;
};

void gc_threads_build(struct gc_threads *threads, const struct sched_history *history,
		      const struct phases *phases, bool look_ahead);
void gc_threads_deinit(struct gc_threads *threads);

static inline struct gc_thread *gc_of(const struct timeline *thread)
{
	return thread->own;
}

static inline struct interval phases_interval(const struct phases *phases)
{
	return (struct interval){ phases->start_ns, phases->end_ns };
}
