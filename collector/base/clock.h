// The trace's clock: CLOCK_MONOTONIC as the kernel's own events see it, outside any time namespace.
#pragma once

#include "nettrace/base/util.h"

uint64_t clock_now_ns(void);
uint64_t clock_unix_ns(void);
uint64_t clock_thread_cpu_ns(void); // The CPU time that the calling thread has used.
uint64_t clock_process_cpu_ns(uint32_t pid); // That of a process, or of ours; 0 if it is gone.
// What a process's time namespace adds to CLOCK_MONOTONIC; 0 if it has none, or is gone.
int64_t clock_namespace_offset_ns(uint32_t pid);
// For poll(): the milliseconds until a deadline, rounded up, and 0 once it has passed.
int clock_ms_until(uint64_t deadline_ns);
void clock_sleep_ns(uint64_t duration_ns);

static inline uint64_t clock_unix_of(uint64_t past_ns)
{
	return clock_unix_ns() - sub_or_zero(clock_now_ns(), past_ns);
}
