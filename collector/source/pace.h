// How often a recording's threads wake while they have little to do. Wake-ups are most of what a
// quiet recording costs, so one that runs for months takes its records a second or two later.
#pragma once

#include "collector/base/clock.h"

#define RELAXED_ROUND_NS (250 * NS_PER_MS)

// All zeros is always brisk. Any thread may use it.
struct pace {
	bool may_relax;
	unsigned online_cpus;
	_Atomic uint64_t brisk_until_ns;
};

static inline bool pace_is_relaxed(const struct pace *pace)
{
	return pace->may_relax && clock_now_ns() >= pace->brisk_until_ns;
}

// Threads that wake at the same moments share the cost of bringing a CPU out of its sleep.
static inline uint64_t pace_until_multiple_ns(uint64_t period_ns)
{
	return period_ns - clock_now_ns() % period_ns;
}

// The wait of a thread that would otherwise wait for `brisk_ns`.
static inline uint64_t pace_wait_ns(const struct pace *pace, uint64_t brisk_ns)
{
	return pace_is_relaxed(pace) ? pace_until_multiple_ns(RELAXED_ROUND_NS) : brisk_ns;
}
