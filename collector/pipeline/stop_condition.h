// Finds the record after which a recording is to end: a given event, or the end of the nth GC.
#pragma once

#include "collector/model/trace.h"
#include "nettrace/base/error.h"

struct stop_condition {
	const char *provider, *event; // Or NULL.
	const char *payload_filter; // "field:value,field:value", or NULL.
	uint64_t gc_count; // 0 for no limit.

	uint64_t gcs_ended;
	struct map suspended; // The pids whose runtime is suspended.
	uint32_t last_gc_pid;
	bool warned;
};

struct error *stop_condition_check(const struct stop_condition *condition); // ERROR_USAGE
void stop_condition_deinit(struct stop_condition *condition);
bool stop_condition_met(struct stop_condition *condition, const struct trace *trace,
			const struct record *record);

static inline bool stop_condition_is_set(const struct stop_condition *condition)
{
	return condition->provider || condition->gc_count;
}
