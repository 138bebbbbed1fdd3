#include "collector/analysis/durations.h"

// Each power of two is split into so many buckets.
#define STEP_BITS 7
#define STEPS ((size_t)1 << STEP_BITS)
#define BUCKET_COUNT ((64 - STEP_BITS + 1) * STEPS)

static size_t bucket_of(uint64_t ns)
{
	unsigned shift = ns < STEPS ? 0 : 63 - STEP_BITS - (unsigned)__builtin_clzll(ns);
	return shift * STEPS + (ns >> shift);
}

static uint64_t middle_of(size_t bucket)
{
	size_t shift = sub_or_zero(bucket / STEPS, 1);
	return ((uint64_t)(bucket - shift * STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

void durations_deinit(struct durations *durations)
{
	array_deinit(&durations->exact);
	free(durations->buckets);
}

void durations_add(struct durations *durations, uint64_t ns)
{
	if (durations->buckets)
		durations->buckets[bucket_of(ns)]++;
	else
		*array_add(&durations->exact) = ns;
	durations->count++;
}

void durations_add_recent(struct durations *durations, uint64_t ns, size_t limit)
{
	if (durations->exact.count < limit)
		durations_add(durations, ns);
	else
		durations->exact.items[durations->count++ % limit] = ns;
}

void durations_round(struct durations *durations)
{
	if (durations->exact.count <= BUCKET_COUNT)
		return;
	durations->buckets = must_new_array(uint64_t, BUCKET_COUNT);
	array_for_each(ns, &durations->exact)
		durations->buckets[bucket_of(*ns)]++;
	array_deinit(&durations->exact);
}

ORDER(compare_lengths, uint64_t, COMPARE(*a, *b));

uint64_t durations_percentile(struct durations *durations, unsigned percent)
{
	uint64_t count = durations->buckets ? durations->count : durations->exact.count;
	uint64_t rank = (count * percent + 99) / 100;
	if (!rank)
		return 0;
	if (!durations->buckets) {
		array_sort(&durations->exact, compare_lengths);
		return durations->exact.items[rank - 1];
	}
	size_t bucket = 0;
	for (uint64_t seen = 0; (seen += durations->buckets[bucket]) < rank;)
		bucket++;
	return middle_of(bucket);
}
