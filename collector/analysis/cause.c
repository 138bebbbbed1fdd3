#include "collector/analysis/cause.h"

const struct cause_properties causes[CAUSE_COUNT] = {
	[CAUSE_CPU] = { "cpu", "computing", .expected = true },
	[CAUSE_GC_WORK] = { "gc_work", "GC work", .expected = true },
	[CAUSE_GC_PAUSE] = { "gc_pause", "stopped for a GC", .has_own_records = true },
	[CAUSE_THROTTLED] = { "throttled", "throttled", "throttled by ", .has_own_records = true },
	[CAUSE_RUN_QUEUE] = { "run_queue", .phrase = "waiting for a CPU" },
	[CAUSE_THREAD_POOL] = { "thread_pool", .phrase = "waiting for the thread pool" },
	[CAUSE_STRAGGLER] = { "straggler", "waiting for a safe point", "waiting for ",
			      .after = " to reach a safe point" },
	[CAUSE_LOCK] = { "lock", "waiting for a lock", .has_own_records = true },
	[CAUSE_HTTP] = { "http", "in outgoing calls", .has_own_records = true },
	[CAUSE_DATABASE] = { "database", "in queries", .has_own_records = true },
	[CAUSE_DISK] = { "disk", .phrase = "waiting for storage" },
	[CAUSE_PAGE_FAULTS] = { "page_faults", "page faults", "page faults of ",
				.has_own_records = true },
	[CAUSE_BLOCKED] = { "blocked", "blocked", .before = "blocked by " },
	[CAUSE_AWAIT] = { "await", "awaiting", .has_own_records = true },
	[CAUSE_STOLEN] = { "stolen", "stolen by the hypervisor", .has_own_records = true },
	[CAUSE_UNKNOWN] = { "unknown", .phrase = "unexplained" },
};
