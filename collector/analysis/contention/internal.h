// Waits for locks: who waited, for which lock, and what its holder did meanwhile.
#pragma once

#include "collector/analysis/profile/draft.h"

enum {
	MEASURE_WAITERS,
	MEASURE_HOLDERS,
};

enum {
	FINDING_CONTENTION,
	FINDING_DEADLOCK,
};

extern const struct measure contention_measures[];
extern const struct finding_type contention_findings[];

// One that threads are waiting for.
struct contended_lock {
	uint64_t key, address; // The address is 0 before .NET 8.
	uint32_t waiters;
	uint32_t owner_tid; // As last heard of; 0 if unknown.
	uint64_t owned_ns; // Since when it is known to have had that owner, and waiters.
};

struct lock_wait {
	struct record start; // Its frames are those below; it has no payload.
	struct contended_lock *lock;
	uint64_t exit_ns; // Of its thread, or 0. It is then counted, and kept only to show a cycle.
	uint64_t times; // The waits that it stands for.
	uint64_t frames[];
};

struct contention {
	const struct analysis_context *context;
	struct map waits; // By tid.
	struct map locks; // By key.
	struct map owned; // By tid: the key of the lock that it last owned.
	uint64_t end_ns;
};

struct short_text lock_label(const struct contended_lock *lock);
void judge_contention(const struct analysis_context *context, uint32_t process);
void judge_deadlocks(struct contention *self);
