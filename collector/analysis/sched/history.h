// What the scheduler and the GC threads did lately, kept from the start of the oldest pause that
// has not been explained.
#pragma once

#include "collector/model/model.h"

enum moment_kind {
	MOMENT_TARGET_SWITCH,
	MOMENT_OTHER_SWITCH,
	MOMENT_SAMPLE,
	MOMENT_GC_THREAD, // The thread showed that it works for the GC.
	MOMENT_JOIN,
	MOMENT_SIGNAL, // The thread was asked to reach a safe point.
	MOMENT_THROTTLE,
	MOMENT_STALL,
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

struct moment {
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

struct moments {
	struct moment *items;
	size_t count, capacity;
};

struct pause_log {
	struct moments steps; // Switches, CPU samples, signals, and the events of GC threads.
	struct moments notes; // Throttles and stalls, which look back.
	size_t max_bytes; // Of both together.
	uint64_t whole_from_ns; // Something before this was dropped for lack of room.
	// Says from when moments are still needed.
	uint64_t (*needed_from)(const struct pause_log *log);
};

void pause_log_deinit(struct pause_log *log);
// Adds a moment of this record's time and thread, for the caller to fill.
struct moment *pause_log_add(struct pause_log *log, enum moment_kind kind,
			     const struct record *record);
// A switch, a throttle or a stall.
void pause_log_add_scheduling(struct pause_log *log, const struct model *model,
			      const struct record *record);
// The index of the first moment at or after a time.
size_t moments_find(const struct moments *moments, uint64_t time_ns);
