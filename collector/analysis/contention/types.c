// What the analysis yields.
#include <inttypes.h>

#include "collector/analysis/contention/internal.h"

const struct measure contention_measures[] = {
	[MEASURE_WAITERS] = { "contention", &unit_ns, "Waits for locks", "contention", "Contention",
			      "wait", "lock", .preset = "contention",
			      .recorded = RECORDED_CONTENTION, .subjects = BIT(DETAIL_CONTENTION) },
	[MEASURE_HOLDERS] = { "lock_holders", &unit_ns, "Holders of those locks", "holding",
			      "Lock holders", "sample", "lock", .estimated = true,
			      .alias = "holders", .preset = "contention,thread-time",
			      .shown_with = "contention", .subjects = BIT(DETAIL_CONTENTION) },
	{ 0 },
};

const struct finding_type contention_findings[] = {
	[FINDING_CONTENTION] = { "lock_contention", "locks",
				 RECORDED_CONTENTION | RECORDED_WAIT_STACKS, .preset = "contention",
				 .symptoms = "thread_pool_starved cpu_hot " },
	[FINDING_DEADLOCK] = { "deadlock", "deadlocks", RECORDED_CONTENTION, .preset = "contention",
			       .symptoms = "thread_pool_starved lock_contention stuck_threads " },
	{ 0 },
};

struct short_text lock_label(const struct contended_lock *lock)
{
	return lock->address ? text_format("lock 0x%" PRIx64, lock->address)
			     : text_format("[unknown lock]");
}
