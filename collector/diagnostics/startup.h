// Tells when a program has finished starting, which is when it may be asked for counters.
//
// A runtime sets counters up under a lock that the constructors of its EventSources also take, in
// the other order. Asked while those run, it can deadlock the program for good
// (dotnet/runtime#105682 and #119014).
//
// Time counts only while the program runs, or sleeps of its own will. One that is throttled,
// frozen or waiting for a CPU or a disk gets no further, however old it grows.
#pragma once

#include "collector/record/config.h"

#define STARTUP_LOOK_INTERVAL_NS (50 * NS_PER_MS)
#define STARTUP_PATIENT_LOOK_INTERVAL_NS (500 * NS_PER_MS)

// Starts as zeros but for the pid and `patient`.
struct startup_watch {
	uint32_t pid;
	bool patient; // Nobody waits for the counters, so the program is left more time.
	bool explained;
	uint64_t first_look_ns, looked_ns, cpu_ns, code_bytes;
	uint64_t own_ns, quiet_ns; // Its time since the first look, and since its code last grew.
};

struct startup_look {
	uint64_t time_ns, cpu_ns, code_bytes;
	bool asleep; // All of its threads are, and by their own will.
};

// Call it at the interval above. True also for a process that is gone or cannot be seen.
bool startup_is_over(struct startup_watch *watch);
bool startup_judge(struct startup_watch *watch, const struct startup_look *look); // Its logic.
// Tells the user once why a process gives no counters yet, unless the wait is likely to be short.
void startup_explain_wait(struct startup_watch *watch);
