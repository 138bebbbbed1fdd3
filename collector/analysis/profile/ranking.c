#include "collector/analysis/profile/ranking.h"

#include <xxhash.h>

#define ANY_LABEL UINT32_MAX

// Sums by frame, in which no stack counts twice.
struct tally {
	struct ranked *frames;
	uint32_t *last_stacks;
};

void ranking_deinit(struct ranking *ranking)
{
	array_deinit(ranking);
}

void ranking_limit(struct ranking *ranking, size_t count)
{
	ranking->count = min_u64(ranking->count, count);
}

ORDER(compare_totals, struct ranked, COMPARE(b->total, a->total) ?: COMPARE(b->self, a->self) ?: COMPARE(a->index, b->index));

ORDER(compare_selves, struct ranked, COMPARE(b->self, a->self) ?: compare_totals(a, b));

static struct tally tally_start(const struct profile *profile)
{
	return (struct tally){ must_new_array(struct ranked, profile->frames.count),
			       must_new_array(uint32_t, profile->frames.count) };
}

static void tally_add(struct tally *tally, uint32_t frame, uint32_t stack, uint64_t value)
{
	if (tally->last_stacks[frame] != stack)
		tally->frames[frame].total += value;
	tally->last_stacks[frame] = stack;
}

static struct ranking tally_finish(struct tally *tally, const struct profile *profile,
				   bool by_total)
{
	struct ranking ranking = { tally->frames, 0, profile->frames.count };
	for (uint32_t i = 0; i < profile->frames.count; i++) {
		tally->frames[i].index = i;
		if (tally->frames[i].total)
			ranking.items[ranking.count++] = tally->frames[i];
	}
	free(tally->last_stacks);
	array_sort(&ranking, by_total ? compare_totals : compare_selves);
	return ranking;
}

static uint64_t *sum_by_stack(const struct profile *profile, unsigned which)
{
	uint64_t *sums = must_new_array(uint64_t, profile->stacks.count);
	array_for_each(weight, &profile->weights)
		if (weight->measure == which)
			sums[weight->stack] += weight->value;
	return sums;
}

static int interest_in(const struct profile_frame *frame)
{
	if (frame->kind == FRAME_MANAGED)
		return strncmp(frame->module, "System.", 7) == 0 ? 2 : 3;
	return frame->kind == FRAME_NATIVE;
}

static uint32_t self_frame(const struct profile *profile, const struct measure *measure,
			   const uint32_t *frames, size_t count)
{
	const struct profile_frame *all = profile->frames.items;
	uint32_t best = frames[0];
	if (!measure->sampled && all[best].kind != FRAME_MARKER)
		for (size_t i = 1; i < count; i++)
			if (interest_in(&all[frames[i]]) > interest_in(&all[best]))
				best = frames[i];
	return best;
}

// Counts each frame as `groups` says, or as itself without them. Labels are no part of a stack
// here; `label`, unless it is ANY_LABEL, selects the stacks.
static struct ranking rank_groups(const struct profile *profile, unsigned which,
				  const uint32_t *groups, uint32_t label, bool by_total)
{
	const struct measure *measure = profile->measures.items[which];
	scoped_free uint64_t *sums = sum_by_stack(profile, which);
	struct tally tally = tally_start(profile);
	uint32_t frames[PROFILE_MAX_DEPTH];
	for (uint32_t stack = 1; stack < profile->stacks.count; stack++) {
		const struct profile_stack *top = &profile->stacks.items[stack];
		if (!sums[stack] || (label != ANY_LABEL && top->frame != label))
			continue;
		size_t count =
			profile_stack_frames(profile, measure->label ? top->caller : stack, frames);
		uint32_t own = self_frame(profile, measure, frames, count);
		tally.frames[groups ? groups[own] : own].self += sums[stack];
		for (size_t i = 0; i < count; i++)
			tally_add(&tally, groups ? groups[frames[i]] : frames[i], stack,
				  sums[stack]);
	}
	return tally_finish(&tally, profile, by_total);
}

struct ranking rank_labels(const struct profile *profile, unsigned which)
{
	struct tally tally = tally_start(profile);
	array_for_each(weight, &profile->weights)
		if (weight->measure == which)
			tally.frames[profile->stacks.items[weight->stack].frame].total +=
				weight->value;
	return tally_finish(&tally, profile, true);
}

struct ranking rank_sites(const struct profile *profile, unsigned which, uint32_t label)
{
	struct ranking ranking = rank_groups(profile, which, NULL, label, false);
	while (ranking.count && !ranking.items[ranking.count - 1].self)
		ranking.count--;
	array_for_each(site, &ranking)
		site->total = site->self;
	return ranking;
}

struct ranking rank_methods(const struct profile *profile, unsigned which, bool by_total)
{
	return rank_groups(profile, which, NULL, ANY_LABEL, by_total);
}

struct ranking rank_modules(const struct profile *profile, unsigned which)
{
	scoped_free uint32_t *groups = must_new_array(uint32_t, profile->frames.count);
	scoped(map_deinit) struct map firsts = { 0 };
	for (uint32_t i = 0; i < profile->frames.count; i++) {
		const char *module = profile->frames.items[i].module;
		uint64_t key = XXH3_64bits(module, strlen(module));
		if (!map_get(&firsts, key))
			must_put(&firsts, key, MAP_VALUE(i + 1));
		groups[i] = (uint32_t)MAP_NUMBER(map_get(&firsts, key)) - 1;
	}
	return rank_groups(profile, which, groups, ANY_LABEL, false);
}

static struct ranking rank_neighbours(const struct profile *profile, unsigned which, uint32_t frame,
				      bool callers)
{
	scoped_free uint64_t *sums = sum_by_stack(profile, which);
	struct tally tally = tally_start(profile);
	uint32_t frames[PROFILE_MAX_DEPTH];
	for (uint32_t stack = 1; stack < profile->stacks.count; stack++) {
		size_t count = sums[stack] ? profile_stack_frames(profile, stack, frames) : 0;
		for (size_t i = 1; i < count; i++)
			if (frames[i - callers] == frame)
				tally_add(&tally, frames[i - !callers], stack, sums[stack]);
	}
	return tally_finish(&tally, profile, true);
}

struct ranking rank_callers(const struct profile *profile, unsigned which, uint32_t frame)
{
	return rank_neighbours(profile, which, frame, true);
}

struct ranking rank_callees(const struct profile *profile, unsigned which, uint32_t frame)
{
	return rank_neighbours(profile, which, frame, false);
}

// 2 if the text is the name, or its end from some dot on; 1 if the name only contains it.
static int closeness(const char *name, const char *text)
{
	if (strcmp(name, text) == 0)
		return 2;
	size_t end = strcspn(name, "("), length = strlen(text);
	const char *tail = name + sub_or_zero(end, length);
	if (end >= length && !strncmp(tail, text, length) &&
	    (tail == name || strchr(".+:", tail[-1])))
		return 2;
	return strstr(name, text) != NULL;
}

struct ranking rank_matches(const struct profile *profile, unsigned which, const char *name)
{
	int best = 1;
	array_for_each(frame, &profile->frames)
		if (closeness(frame->name, name) > best)
			best = 2;
	struct ranking ranking = rank_methods(profile, which, true);
	array_keep(method, &ranking,
		   closeness(profile->frames.items[method->index].name, name) == best);
	return ranking;
}

struct ranking rank_processes(const struct profile *profile)
{
	struct ranking ranking = { 0 };
	for (uint32_t i = 0; i < profile->processes.count; i++) {
		uint64_t running = 0, rest = 0;
		for (size_t k = 0; k < profile->measures.count; k++) {
			uint64_t value = profile->processes.items[i].values[k];
			if (profile->measures.items[k]->running)
				running = running ?: value;
			else
				rest += value;
		}
		if (running + rest)
			*array_add(&ranking) = (struct ranked){ i, running, running + rest };
	}
	array_sort(&ranking, compare_selves);
	return ranking;
}

struct ranking rank_threads(const struct profile *profile, unsigned which)
{
	struct ranking ranking = { 0 };
	for (uint32_t i = 0; i < profile->threads.count; i++)
		if (profile->threads.items[i].values[which])
			*array_add(&ranking) =
				(struct ranked){ i, 0, profile->threads.items[i].values[which] };
	array_sort(&ranking, compare_totals);
	return ranking;
}

static int compare_wakeups(const void *left, const void *right, void *context)
{
	const struct profile_wakeup *wakeups = context;
	const struct ranked *a = left, *b = right;
	return COMPARE(wakeups[a->index].thread, wakeups[b->index].thread) ?: compare_totals(a, b);
}

struct ranking rank_wakeups(const struct profile *profile)
{
	struct ranking ranking = { 0 };
	for (uint32_t i = 0; i < profile->wakeups.count; i++)
		*array_add(&ranking) = (struct ranked){ i, 0, profile->wakeups.items[i].ns };
	if (ranking.count)
		qsort_r(ranking.items, ranking.count, sizeof(struct ranked), compare_wakeups,
			profile->wakeups.items);
	return ranking;
}

static size_t first_wakeup(const struct profile *profile, const struct ranking *wakeups,
			   uint32_t thread)
{
	return bisect(i, wakeups->count,
		      profile->wakeups.items[wakeups->items[i].index].thread >= thread);
}

struct ranking wakeups_of(const struct profile *profile, const struct ranking *wakeups,
			  uint32_t thread)
{
	size_t first = first_wakeup(profile, wakeups, thread);
	size_t count = first_wakeup(profile, wakeups, thread + 1) - first;
	return (struct ranking){ .items = count ? wakeups->items + first : NULL, .count = count };
}
