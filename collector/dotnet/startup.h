// Tells when a program has finished starting, which is when it may be asked for counters.
//
// A runtime sets counters up under a lock that the constructors of its EventSources also take, in
// the other order. Asked while those run, it can deadlock the program for good.
#pragma once

#include "collector/record/config.h"

#define STARTUP_LONGEST_NS (5 * NS_PER_S)
#define STARTUP_LOOK_INTERVAL_NS (50 * NS_PER_MS)

// Starts as zeros but for the pid.
struct startup_watch {
	uint32_t pid;
	uint64_t code_bytes, grown_ns;
};

// Whether any of the providers turns EventCounters or meters on.
bool startup_is_endangered_by(const struct provider_list *providers);
// Moves those providers to the end of `aside`.
void startup_set_aside(struct provider_list *providers, struct provider_list *aside);
// Tells the user why a process gives no counters yet.
void startup_explain_wait(uint32_t pid);
// Call it every STARTUP_LOOK_INTERVAL_NS. True also for a process that is gone or cannot be seen.
bool startup_is_over(struct startup_watch *watch);
