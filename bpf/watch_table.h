// How much is recorded of one process: a table that the programs and the collector share.
#pragma once

#include "bpf/target_table.h"

#define WATCH_COUNT 4096

// The collector writes all but the last two. Each has a line of the cache to itself.
struct process_watch {
	// Of the runtime's flag, which is set from a suspension to its restart; 0 is not to look.
	__u64 flag_address;
	__u32 sample_stride; // Of so many CPU samples one is taken; 0 is 1.
	__u8 thinned; // Outside a pause, only its long waits and its throttling are recorded.
	__u8 in_storm; // It switches so often that the flag need not be read each time.
	__u8 all_faults; // Its waits for memory are timed outside pauses too.
	// 0 outside a pause. IN_PAUSE until the flag is seen clear, and then a deadline.
	__u64 paused_until_ns;
	__u64 waits_paid_ns;
} __attribute__((aligned(64)));

#define IN_PAUSE (~0ull)

// The upper bits of a process's marks count the steps from its pid to its watch; 0 is none.
#define MARK_WATCH_SHIFT 2
#define MOST_WATCH_STEPS (0xff >> MARK_WATCH_SHIFT)

static inline __u32 watch_index(__u32 pid, __u32 steps)
{
	return (pid + steps * 67) % WATCH_COUNT;
}
