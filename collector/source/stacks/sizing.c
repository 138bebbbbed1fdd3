#include "collector/source/stacks/sizing.h"

#include <unistd.h>

// A thread is about half busy with this many samples a second, of a service's deep stacks.
#define SAMPLES_PER_UNWINDER 32000
// Waits, faults and tracepoints come at no set rate; they count as this one.
#define HZ_FOR_WAITS 1000
// Rare samples cost more each, as fewer of their addresses have been seen before.
#define MOST_CPUS_PER_UNWINDER 128
#define LEAST_CPUS_PER_UNWINDER 4

#define MIN_RING_SIZE (MIB)
// One ring may have the first, and each of several the second.
#define MAX_RING_SIZE (64 * MIB)
#define MAX_RING_SIZE_OF_SEVERAL (32 * MIB)
// For each CPU and each Hz of sampling: the ring holds a tenth of a second of 20 KiB stacks.
#define RING_BYTES_PER_HZ (2 * KIB)
#define RING_BYTES_FOR_WAITS (2 * MIB)
#define RING_SIZE_FOR_LONG_WAITS (4 * MIB) // The burst that bpf/sched/wait_budget.h allows.
// At first the unwinder has to read the files of all its targets, however few CPUs there are.
// The ring is mapped twice, and so counts double in the resident size.
#define LEAST_SHARES_FOR_MANY 4

static bool has_unrationed_stacks(const struct recording_config *config)
{
	return config->thread_time || config->page_faults || config->perf_events.count;
}

static unsigned count_unwinders(const struct recording_config *config, unsigned online)
{
	uint64_t hz = max_u64(config->cpu_sampling ? config->frequency_hz : 0,
			      has_unrationed_stacks(config) ? HZ_FOR_WAITS : 0);
	if (!hz)
		return 1;
	uint64_t cpus = max_u64(min_u64(SAMPLES_PER_UNWINDER / hz, MOST_CPUS_PER_UNWINDER),
				LEAST_CPUS_PER_UNWINDER);
	uint64_t forced = strtoul(getenv("BRAID_UNWINDERS") ?: "", NULL, 10);
	return min_u64(forced ?: (online + cpus - 1) / cpus, MAX_UNWINDERS);
}

static size_t choose_ring_size(const struct recording_config *config, unsigned rings, unsigned cpus)
{
	size_t per_cpu =
		max_u64(config->cpu_sampling ? config->frequency_hz * RING_BYTES_PER_HZ : 0,
			has_unrationed_stacks(config) ? RING_BYTES_FOR_WAITS : 0);
	bool alone = config->target.command || config->target.pids.count == 1;
	size_t wanted = per_cpu * max_u64(cpus, alone ? 1 : LEAST_SHARES_FOR_MANY);
	wanted = max_u64(wanted, config->long_waits || config->page_touches
					 ? RING_SIZE_FOR_LONG_WAITS
					 : MIN_RING_SIZE);
	wanted = config->ring_size
			 ?: min_u64(wanted, rings > 1 ? MAX_RING_SIZE_OF_SEVERAL : MAX_RING_SIZE);
	size_t size = (size_t)getpagesize();
	while (size < wanted)
		size *= 2;
	return size;
}

struct stack_sizing stack_sizing_choose(const struct recording_config *config, unsigned online)
{
	unsigned unwinders = count_unwinders(config, online);
	unsigned cpus = (online + unwinders - 1) / unwinders;
	return (struct stack_sizing){ unwinders, cpus, choose_ring_size(config, unwinders, cpus) };
}
