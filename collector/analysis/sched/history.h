// What the scheduler and the GC threads did lately, kept from the start of the oldest pause that
// has not been explained.
#pragma once

#include "collector/model/model.h"

enum sched_event_kind {
	EVENT_TARGET_SWITCH,
	EVENT_OTHER_SWITCH,
	EVENT_SAMPLE,
	EVENT_GC_THREAD, // The thread showed that it works for the GC.
	EVENT_JOIN,
	EVENT_SIGNAL, // The thread was asked to reach a safe point.
	EVENT_THROTTLE,
	EVENT_STALL,
};

// The values are those of the GCJoin event.
enum join_type {
	JOIN_LAST,
	JOIN_WAIT,
	JOIN_RESTART,
	JOIN_FIRST,
};

struct holder {
	uint32_t pid, tid;
};

struct sched_event {
	uint64_t time_ns;
	struct holder thread;
	uint16_t cpu;
	uint8_t kind, previous_state;
	uint32_t waker_tid;
	union {
		struct {
			struct holder previous;
			uint64_t off_ns, ready_ns;
		};
		struct {
			uint64_t from_ns, to_ns;
			uint64_t amount; // A throttle's cgroup, or a stall's duration.
			uint32_t quota_us,
				period_us; // The limit may have changed by the time it is read.
		};
		struct {
			uint32_t join_type, join_id;
			bool join_ends;
		};
	};
};

struct sched_events {
	struct sched_event *items;
	size_t count, capacity;
};

struct sched_history {
	struct sched_events steps; // Switches, CPU samples, signals, and the events of GC threads.
	struct sched_events notes; // Throttles and stalls, which look back.
	size_t max_bytes; // Of both together.
	uint64_t whole_from_ns; // Something before this was dropped for lack of room.
	// Says from when events are still needed.
	uint64_t (*needed_from)(const struct sched_history *log);
};

void sched_history_deinit(struct sched_history *log);
// Adds a event of this record's time and thread, for the caller to fill.
struct sched_event *sched_history_add(struct sched_history *log, enum sched_event_kind kind,
				      const struct record *record);
// A switch, a throttle or a stall.
void sched_history_add_scheduling(struct sched_history *log, const struct model *model,
				  const struct record *record);
// The index of the first event at or after a time.
size_t sched_events_find(const struct sched_events *events, uint64_t time_ns);
