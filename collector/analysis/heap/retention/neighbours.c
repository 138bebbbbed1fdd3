#include "collector/analysis/heap/retention/neighbours.h"

#define KEPT_TYPES 3

// Adds up shares by their type. All zeros is an empty one.
struct tally {
	struct type_shares shares;
	struct map places;
};

static void tally_add(struct tally *tally, uint32_t type, uint64_t count, uint64_t bytes)
{
	uint64_t place = MAP_NUMBER(map_get(&tally->places, type));
	if (!place) {
		array_add(&tally->shares)->type = type;
		place = tally->shares.count;
		must_put(&tally->places, type, MAP_VALUE(place));
	}
	tally->shares.items[place - 1].count += count;
	tally->shares.items[place - 1].bytes += bytes;
}

ORDER(by_size, struct type_share,
      COMPARE(b->bytes, a->bytes) ?: COMPARE(b->count, a->count) ?: COMPARE(a->type, b->type));

static struct type_shares tally_finish(struct tally *tally)
{
	map_deinit(&tally->places);
	array_sort(&tally->shares, by_size);
	tally->shares.count = min_u64(tally->shares.count, KEPT_TYPES);
	return tally->shares;
}

// The recursion ends at PATH_MAX_DEPTH.
static void tally_under(struct tally *tally, const struct heap_paths *paths, uint32_t index)
{
	path_for_each_child(child, paths, index)
	{
		const struct path_group *group = &paths->groups.items[child];
		if (group->now.bytes)
			tally_add(tally, group->type, group->now.count, group->now.bytes);
		tally_under(tally, paths, child);
	}
}

// `watched` has, for each group, the tally of its references or NULL.
static void tally_references(const struct retention *retention, struct tally **watched)
{
	const struct heap_dump *dump = &retention->dump;
	const uint32_t *group_of = retention->paths.group_of;
	scoped_free uint64_t *members = node_set_new(dump->count);
	for (uint32_t node = 0; node < dump->count; node++)
		if (watched[group_of[node]])
			node_set_add(members, node);
	for (uint32_t node = 0; node < dump->count; node++)
		node_for_each_edge(edge, dump, node)
		{
			if (!node_set_has(members, *edge))
				continue;
			uint32_t from = group_of[node], to = group_of[*edge];
			if (from != retention_group(retention, to)->parent &&
			    !heap_paths_is_within(&retention->paths, from, to))
				tally_add(watched[to], dump->type_of[node], 1, 0);
		}
}

void suspects_find_neighbours(struct retention *retention)
{
	scoped_free struct tally *holders = must_new_array(struct tally, retention->suspects.count);
	scoped_free struct tally **watched =
		must_new_array(struct tally *, retention->paths.groups.count);
	bool any_shared = false;
	array_for_each(suspect, &retention->suspects) {
		struct tally held = { 0 };
		tally_under(&held, &retention->paths, suspect->group);
		suspect->holds = tally_finish(&held);
		if (retention_group(retention, suspect->group)->shared) {
			watched[suspect->group] = &holders[suspect - retention->suspects.items];
			any_shared = true;
		}
	}
	if (any_shared)
		tally_references(retention, watched);
	for (size_t i = 0; i < retention->suspects.count; i++)
		retention->suspects.items[i].other_holders = tally_finish(&holders[i]);
}
