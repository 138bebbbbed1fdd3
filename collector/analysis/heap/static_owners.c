// A name that is declared once and told once is an anchor. Between two anchors each other name is
// matched as early and as late as the order allows, and is settled if all between has one owner.
#include "collector/analysis/heap/static_owners.h"

#define NOWHERE SIZE_MAX
#define MAX_TWINS 64 // To look through for one name.

struct place {
	uint64_t name;
	size_t index; // Among the declared.
};

struct matcher {
	const struct declared_fields *declared;
	const uint64_t *names;
	uint64_t *owners;
	ARRAY(struct place) places; // By name, then index.
	size_t *earliest; // In `places`, for each name that was told.
};

ORDER(by_name, struct place, COMPARE(a->name, b->name) ?: COMPARE(a->index, b->index));

static size_t first_from(const struct matcher *m, uint64_t name, size_t index)
{
	return bisect(i, m->places.count,
		      by_name(&m->places.items[i], &(struct place){ name, index }) >= 0);
}

static bool has_name(const struct matcher *m, size_t place, uint64_t name)
{
	return place < m->places.count && m->places.items[place].name == name;
}

static uint64_t common_owner(const struct matcher *m, size_t first, size_t last)
{
	uint64_t owner = m->declared->items[m->places.items[first].index].owner;
	for (size_t place = first; place <= last; place++)
		if (place - first > MAX_TWINS ||
		    m->declared->items[m->places.items[place].index].owner != owner)
			return NO_OWNER;
	return owner;
}

// The names from `first` to before `end` are of the fields from `low` to before `high`.
static void match_between(struct matcher *m, size_t first, size_t end, size_t low, size_t high)
{
	for (size_t index = low; index < high; index++)
		if (m->declared->items[index].owner == NO_OWNER)
			return;
	for (size_t i = first; i < end; i++) {
		size_t place = m->earliest[i] = first_from(m, m->names[i], low);
		if (!has_name(m, place, m->names[i]) || m->places.items[place].index >= high)
			return;
		low = m->places.items[place].index + 1;
	}
	for (size_t i = end; i-- > first;) {
		size_t latest = first_from(m, m->names[i], high) - 1;
		m->owners[i] = common_owner(m, m->earliest[i], latest);
		high = m->places.items[latest].index;
	}
}

// Gives the index among the declared, or NOWHERE, for each name.
static size_t *find_anchors(const struct matcher *m, size_t count)
{
	size_t *anchors = must_new_array(size_t, count);
	struct map times_told = { 0 };
	for (size_t i = 0; i < count; i++)
		must_put(&times_told, m->names[i],
			 MAP_VALUE(MAP_NUMBER(map_get(&times_told, m->names[i])) + 1));
	size_t before = NOWHERE, before_index = 0;
	for (size_t i = 0; i < count; i++) {
		size_t place = first_from(m, m->names[i], 0);
		anchors[i] = NOWHERE;
		if (!has_name(m, place, m->names[i]) || has_name(m, place + 1, m->names[i]) ||
		    MAP_NUMBER(map_get(&times_told, m->names[i])) > 1)
			continue;
		// Of two that are out of order, one is a namesake from a module that was not read.
		size_t index = m->places.items[place].index;
		if (before != NOWHERE && index < before_index)
			anchors[before] = NOWHERE;
		else
			anchors[i] = index;
		before = i;
		before_index = index;
	}
	map_deinit(&times_told);
	return anchors;
}

void static_owners_match(const struct declared_fields *declared, const uint64_t *names,
			 size_t count, uint64_t *owners)
{
	scoped_free size_t *earliest = must_new_array(size_t, count);
	struct matcher m = { declared, names, owners, .earliest = earliest };
	for (size_t i = 0; i < declared->count; i++)
		if (declared->items[i].owner != NO_OWNER)
			*array_add(&m.places) = (struct place){ declared->items[i].name, i };
	array_sort(&m.places, by_name);
	scoped_free size_t *anchors = find_anchors(&m, count);
	size_t first = 0, low = 0;
	for (size_t i = 0; i < count; i++) {
		owners[i] = NO_OWNER;
		if (anchors[i] == NOWHERE || anchors[i] < low)
			continue;
		match_between(&m, first, i, low, anchors[i]);
		owners[i] = declared->items[anchors[i]].owner;
		first = i + 1;
		low = anchors[i] + 1;
	}
	match_between(&m, first, count, low, declared->count);
	array_deinit(&m.places);
}
