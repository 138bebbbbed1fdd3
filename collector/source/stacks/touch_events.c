#include "collector/source/stacks/touch_events.h"

#include "collector/base/clock.h"

#define MOST_RUNS_A_SECOND 10000
#define LEAST_COUNTED_NS (20 * NS_PER_MS)
#define CALM_NS NS_PER_S // Before the period falls again: faults come in bursts.

// Primes, which keep step with no loop over a power of two. Where faults are rare each counts,
// since one may bring a huge page.
static const uint64_t periods[] = { 1, 7, 61, 251, 1021 };

struct error *touch_events_open(struct touch_events *events)
{
	// At their ends, so that a fault that fails or is tried again does not count.
	const struct perf_event_attr faults[] = {
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		  .sample_period = periods[0] },
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
		  .sample_period = periods[0] },
	};
	*events->period = periods[0];
	events->counted_ns = clock_now_ns();
	events->program_fds[1] = events->program_fds[0];
	struct perf_group_options options = { .events = faults,
					      .event_count = ARRAY_SIZE(faults),
					      .program_fds = events->program_fds };
	return perf_group_open(&options, &events->group);
}

static void set_level(struct touch_events *events, size_t level)
{
	// In between, a run must rather stand for too little than for too much.
	*events->period = min_u64(*events->period, periods[level]);
	perf_group_set_period(events->group, periods[level]);
	*events->period = periods[level];
	events->level = level;
}

void touch_events_tend(struct touch_events *events, uint64_t now_ns)
{
	perf_group_follow_cpus(events->group, now_ns);
	if (now_ns < events->counted_ns + LEAST_COUNTED_NS)
		return;
	uint64_t runs = *events->runs;
	uint64_t faults = sub_or_zero(runs, events->counted_runs) * periods[events->level];
	uint64_t rate = faults * 1000 / ((now_ns - events->counted_ns) / NS_PER_MS);
	size_t wanted = 0;
	while (wanted + 1 < ARRAY_SIZE(periods) && rate > periods[wanted] * MOST_RUNS_A_SECOND)
		wanted++;
	if (wanted >= events->level)
		events->needed_ns = now_ns;
	if (wanted > events->level || now_ns > events->needed_ns + CALM_NS)
		set_level(events, wanted);
	events->counted_runs = *events->runs;
	events->counted_ns = now_ns;
}
