#include "collector/output/baseline.h"

#include <xxhash.h>

static bool has_measure(const struct profile *profile, unsigned which)
{
	return profile->values[which] ||
	       profile->recorded & profile->measures.items[which]->recorded;
}

bool baseline_has_measure(const struct profile *baseline, const struct profile *profile,
			  unsigned which)
{
	return has_measure(baseline, which) && has_measure(profile, which) &&
	       (baseline->values[which] || profile->values[which]);
}

static struct change *change_of(struct comparison *comparison, struct map *places,
				const struct profile_frame *frame)
{
	uint64_t key = XXH3_64bits_withSeed(frame->name, strlen(frame->name),
					    XXH3_64bits(frame->module, strlen(frame->module)));
	if (!map_get(places, key)) {
		array_add(&comparison->changes)->frame = frame;
		must_put(places, key, MAP_VALUE(comparison->changes.count));
	}
	return array_at(&comparison->changes, MAP_NUMBER(map_get(places, key)) - 1);
}

// The runtime's own threads have no method, and would all go under the start of a thread.
static const struct profile_frame *owner_of(const struct profile *profile,
					    const struct profile_weight *weight)
{
	static const struct profile_frame work[ACTIVITY_COUNT] = {
		[ACTIVITY_GC] = { "[runtime: GC]", "", FRAME_MARKER, .title = "[runtime: GC]" },
		[ACTIVITY_JIT] = { "[runtime: JIT]", "", FRAME_MARKER, .title = "[runtime: JIT]" },
		[ACTIVITY_TRACING] = { "[runtime: tracing]", "", FRAME_MARKER,
				       .title = "[runtime: tracing]" },
	};
	const struct profile_frame *site =
		&profile->frames.items[profile->stacks.items[weight->stack].site];
	return site->kind != FRAME_MANAGED && work[weight->activity].name ? &work[weight->activity]
									  : site;
}

// Returns the sum.
static uint64_t add_side(struct comparison *comparison, struct map *places,
			 const struct profile *profile, unsigned which, double scale, bool now)
{
	struct selection selection = selection_of(which, PROFILE_NONE);
	selection.activities = ~(IDLE_WAITS | (uint32_t)BIT(WAIT_UNKNOWN));
	scoped_ranking struct ranking methods = rank_methods(profile, which, true);
	uint64_t sum = 0;
	for_each_selected(weight, profile, &selection) {
		struct change *change = change_of(comparison, places, owner_of(profile, weight));
		*(now ? &change->own_now : &change->own_before) += weight->value;
	}
	array_for_each(change, &comparison->changes) {
		uint64_t *own = now ? &change->own_now : &change->own_before;
		sum += *own = (uint64_t)(scale * (double)*own);
	}
	array_for_each(method, &methods) {
		struct change *change =
			change_of(comparison, places, &profile->frames.items[method->index]);
		*(now ? &change->total_now : &change->total_before) =
			(uint64_t)(scale * (double)method->total);
	}
	return sum;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

ORDER(largest_first, struct change,
      COMPARE(distance(b->own_before, b->own_now), distance(a->own_before, a->own_now))
	      ?: COMPARE(distance(b->total_before, b->total_now), distance(a->total_before, a->total_now))
	      ?: strcmp(a->frame->name, b->frame->name));

struct comparison baseline_compare(const struct profile *baseline, const struct profile *profile,
				   unsigned which)
{
	struct comparison comparison = { 0 };
	scoped(map_deinit) struct map places = { 0 };
	double scale = (double)profile->observed_ns / (double)(baseline->observed_ns ?: 1);
	comparison.now = add_side(&comparison, &places, profile, which, 1, true);
	comparison.before = add_side(&comparison, &places, baseline, which, scale, false);
	array_sort(&comparison.changes, largest_first);
	return comparison;
}

void comparison_deinit(struct comparison *comparison)
{
	array_deinit(&comparison->changes);
}
