// What the scheduler did lately, within a budget, and for which intervals that is known.
#pragma once

#include "collector/analysis/sched/interval.h"
#include "collector/model/model.h"

enum sched_event_kind {
	EVENT_TARGET_SWITCH,
	EVENT_OTHER_SWITCH,
	EVENT_SAMPLE,
	EVENT_MARK,
	EVENT_THROTTLE,
	EVENT_STALL,
	EVENT_STEAL,
};

struct holder {
	uint32_t pid, tid;
};

// An analysis's own note on a thread, which is kept in order with the rest.
struct sched_mark {
	bool ran; // It shows that the thread was on a CPU.
	uint32_t tag, values[3];
};

struct sched_event {
	uint64_t time_ns;
	struct holder thread;
	uint16_t cpu;
	uint8_t kind;
	union {
		uint8_t previous_state, stall_kind;
	};
	uint32_t waker_tid;
	union {
		struct {
			struct holder previous;
			uint64_t off_ns, ready_ns;
		};
		struct {
			uint64_t from_ns, to_ns;
			uint64_t amount; // A throttle's cgroup, or the time that was lost.
			uint32_t quota_us, period_us; // They may change later.
		};
		struct sched_mark mark;
	};
};

struct sched_events {
	struct sched_event *items;
	size_t count, capacity;
};

// Lost events.
struct sched_gap {
	struct interval when;
	uint32_t pid; // 0 for any.
	bool of_switches;
};

// Set the first four members, and zero the rest.
struct sched_history {
	struct model *model;
	size_t max_bytes; // Of the events. Beyond it the older half goes.
	size_t holds; // Events are kept only while this is not 0.
	// Optional: says from when events are still needed, so that less than the budget will do.
	uint64_t (*needed_from)(const struct sched_history *history);

	struct sched_events steps; // Switches, CPU samples and marks.
	struct sched_events notes; // Throttles, stalls and steals, which look back.
	uint64_t whole_from_ns; // Something before this was not kept.
	struct map switching; // By pid: from its first switch to its last.
	ARRAY(struct sched_gap) gaps;
};

void sched_history_deinit(struct sched_history *history);
void sched_history_write(struct sched_history *history, const struct record *record); // Any kind.
void sched_history_mark(struct sched_history *history, const struct record *record,
			struct sched_mark mark);
// Call it now and then: drops the gaps and the dead processes that no later question can be about.
void sched_history_forget(struct sched_history *history, uint64_t before_ns);

// What was recorded of a process throughout an interval. `native`: the interval comes from events
// of our own recording. *forgotten says that the history no longer has all of it.
enum scheduling_detail sched_history_covers(const struct sched_history *history, uint32_t pid,
					    struct interval when, bool native, bool *forgotten);
// Whether its switches were recorded only from when the kernel saw that it was paused.
bool sched_history_is_thinned(const struct sched_history *history, uint32_t pid,
			      struct interval when);
// Whether any events of it are known to be lost, and for how long switches were.
bool sched_history_has_gap(const struct sched_history *history, uint32_t pid, struct interval when,
			   uint64_t *unwatched_ns);
// Whether a loss of the process's own events begins and ends in the interval.
bool sched_history_lost_within(const struct sched_history *history, uint32_t pid,
			       struct interval when);

// The index of the first event at or after a time.
size_t sched_events_find(const struct sched_events *events, uint64_t time_ns);
