#include "collector/source/stacks/touch_events.h"

#include "collector/base/clock.h"

#define MOST_RUNS_A_SECOND 10000
#define LEAST_COUNTED_NS (20 * NS_PER_MS)
#define CALM_NS NS_PER_S // Before the period falls again: faults come in bursts.
#define STORM_FAULTS_A_SECOND 250000
#define LEAST_STORM_NS (500 * NS_PER_MS)
#define STORM_WEIGHT 3 // The events are then open for one part of the time in this many.

// Primes, which keep step with no loop over a power of two. Where faults are rare each counts,
// since one may bring a huge page.
static const uint64_t periods[] = { 1, 7, 61, 251, 1021 };

static uint64_t weight_of(const struct touch_events *events)
{
	return periods[events->level] * (events->in_storm ? STORM_WEIGHT : 1);
}

static struct error *open_group(struct touch_events *events)
{
	// At their ends, so that a fault that fails or is tried again does not count.
	const struct perf_event_attr faults[] = {
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		  .sample_period = periods[events->level] },
		{ .type = PERF_TYPE_SOFTWARE,
		  .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
		  .sample_period = periods[events->level] },
	};
	struct perf_group_options options = { .events = faults,
					      .event_count = ARRAY_SIZE(faults),
					      .program_fds = events->program_fds };
	*events->period = weight_of(events);
	return perf_group_open(&options, &events->group);
}

struct error *touch_events_open(struct touch_events *events)
{
	events->counted_ns = events->calm_ns = clock_now_ns();
	TRY(open_group(events));
	events->active = true;
	return NULL;
}

void touch_events_close(struct touch_events *events)
{
	perf_group_close(take_ptr(&events->group));
	events->active = false;
}

static void choose_level(struct touch_events *events, uint64_t rate, uint64_t now_ns)
{
	size_t wanted = 0;
	while (wanted + 1 < ARRAY_SIZE(periods) && rate > periods[wanted] * MOST_RUNS_A_SECOND)
		wanted++;
	if (wanted >= events->level)
		events->needed_ns = now_ns;
	if (wanted <= events->level && now_ns <= events->needed_ns + CALM_NS)
		return;
	// In between, a run must rather stand for too little than for too much.
	*events->period = min_u64(*events->period, periods[wanted]);
	perf_group_set_period(events->group, periods[wanted]);
	events->level = wanted;
}

static void count(struct touch_events *events, uint64_t elapsed_ns, uint64_t now_ns)
{
	uint64_t faults = sub_or_zero(*events->runs, events->counted_runs) * periods[events->level];
	uint64_t rate = faults * 1000 / (elapsed_ns / NS_PER_MS);
	choose_level(events, rate, now_ns);
	if (rate < STORM_FAULTS_A_SECOND)
		events->calm_ns = now_ns;
	events->in_storm = events->may_rest && now_ns > events->calm_ns + LEAST_STORM_NS;
	*events->period = weight_of(events);
	// A rest that was too long is made up for, so that the weight is right on average.
	events->rest_owed_ns =
		events->in_storm ? events->rest_owed_ns + (int64_t)elapsed_ns * (STORM_WEIGHT - 1)
				 : 0;
	if (events->rest_owed_ns > 0)
		perf_group_close(take_ptr(&events->group));
}

void touch_events_tend(struct touch_events *events, uint64_t now_ns)
{
	uint64_t elapsed_ns = sub_or_zero(now_ns, events->counted_ns);
	if (!events->active || elapsed_ns < LEAST_COUNTED_NS)
		return;
	if (events->group) {
		perf_group_follow_cpus(events->group, now_ns);
		count(events, elapsed_ns, now_ns);
	} else if ((events->rest_owed_ns -= (int64_t)elapsed_ns) <= 0) {
		error_free(open_group(events)); // The next round tries again.
	}
	events->counted_runs = *events->runs;
	events->counted_ns = now_ns;
}
