// What the time of an episode can go to. The order here is that of every output.
#pragma once

#include "nettrace/base/util.h"

enum cause {
	CAUSE_CPU,
	CAUSE_GC_WORK,
	CAUSE_GC_PAUSE,
	CAUSE_THROTTLED,
	CAUSE_RUN_QUEUE,
	CAUSE_THREAD_POOL,
	CAUSE_STRAGGLER,
	CAUSE_LOCK,
	CAUSE_HTTP,
	CAUSE_DATABASE,
	CAUSE_DISK,
	CAUSE_PAGE_FAULTS,
	CAUSE_BLOCKED,
	CAUSE_AWAIT,
	CAUSE_STOLEN,
	CAUSE_UNKNOWN,
	CAUSE_COUNT,
};

// What analysis/sched may charge to any episode, whatever its threads were doing.
#define SCHEDULER_CAUSES                                                        \
	(BIT(CAUSE_THROTTLED) | BIT(CAUSE_RUN_QUEUE) | BIT(CAUSE_PAGE_FAULTS) | \
	 BIT(CAUSE_BLOCKED) | BIT(CAUSE_STOLEN) | BIT(CAUSE_UNKNOWN))

struct cause_properties {
	const char *name; // In JSON, metrics and rules.
	const char *phrase; // In a sentence.
	const char *before,
		*after; // The words around its culprit. With `after`, even a small one is named.
	bool expected; // It is not worth a mention beside the verdict.
	bool has_own_records; // So it stands where switches were lost.
};

extern const struct cause_properties causes[CAUSE_COUNT];

// Visits the causes in a set, which has a bit for each.
#define for_each_cause(item, set)                                 \
	for (enum cause item = 0; (item) < CAUSE_COUNT; (item)++) \
		if ((set)&BIT(item))
