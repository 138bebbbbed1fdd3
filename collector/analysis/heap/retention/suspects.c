// A pile is a group with several times the members of the one above it. Piles nest: a few tenants
// have many orders, and many carts have a few items each. The suspect is the outer pile, unless the
// inner one is far the steeper or hangs on just a few of the outer's members.
//
// Counts and bytes here are what was added since the baseline, which without one is all.
#include "collector/analysis/heap/retention/suspects.h"

#include "collector/analysis/heap/retention/type_names.h"

#define LEAST_BYTES (32 * KIB)
#define LEAST_SHARE 50 // A fiftieth of the heap, or of its growth.
#define LEAST_FAN_OUT 3
#define CONTEXT_WEIGHT (64 * KIB) // For its code and types, which are outside the heap.
#define FAR 10 // A factor that makes one thing far more than another.
#define MAX_LINKS 8 // From a pile to the objects that it is for.

// Or a single object that is large.
struct pile {
	uint32_t group;
	uint64_t weight;
};

struct chooser {
	struct retention *retention;
	const struct heap_paths *paths;
	uint64_t *weights; // The bytes in each group and under it.
	uint64_t least;
	ARRAY(struct pile) piles;
};

static bool is_named(const struct retention *retention, uint32_t group, const char *name)
{
	return !strcmp(retention_group_type(retention, group)->name, name);
}

// A dump does not say what is a delegate. Their size does, beside the shape.
bool group_is_handlers(const struct retention *retention, uint32_t group)
{
	const struct path_group *handlers = retention_group(retention, group);
	const struct path_group *array = retention_group(retention, handlers->parent);
	const struct dump_type *type = retention_group_type(retention, group);
	bool sized_so =
		type->now.bytes == 64 * type->now.count || type->now.bytes == 32 * type->now.count;
	// From .NET 11 on, the array has a type of its own.
	bool wrapped = is_named(retention, handlers->parent, "System.Delegate+Wrapper[]") ||
		       is_named(retention, handlers->parent, "Wrapper[]");
	return (wrapped || is_named(retention, handlers->parent, OBJECT_ARRAY)) &&
	       retention_group(retention, array->parent)->type == handlers->type &&
	       type->role == NODE_OBJECT && (wrapped || sized_so || dump_type_is_link(type));
}

// The recursions end at PATH_MAX_DEPTH.
static struct dump_amount contexts_under(const struct retention *retention, uint32_t index)
{
	const struct path_group *group = retention_group(retention, index);
	if (is_named(retention, index, LOADER_ALLOCATOR))
		return (struct dump_amount){ group->now.count, group->reached, 0 };
	struct dump_amount sum = { 0 };
	path_for_each_child(child, &retention->paths, index)
	{
		struct dump_amount part = contexts_under(retention, child);
		sum.count += part.count;
		sum.bytes += part.bytes;
	}
	return sum;
}

bool group_holds_contexts(const struct retention *retention, uint32_t index)
{
	if (!retention->load_contexts)
		return false;
	const struct path_group *group = retention_group(retention, index);
	struct dump_amount contexts = contexts_under(retention, index);
	return contexts.count && (2 * contexts.bytes >= group->reached ||
				  (group->now.count > 1 && 2 * contexts.count >= group->now.count));
}

static bool is_object(const struct chooser *c, uint32_t group)
{
	return retention_group_type(c->retention, group)->role == NODE_OBJECT;
}

static uint64_t count_of(const struct chooser *c, uint32_t index)
{
	const struct path_group *group = retention_group(c->retention, index);
	return sub_or_zero(group->now.count, group->before.count);
}

static uint64_t bytes_of(const struct chooser *c, uint32_t index)
{
	const struct path_group *group = retention_group(c->retention, index);
	return sub_or_zero(group->now.bytes, group->before.bytes);
}

static uint32_t parent_of(const struct chooser *c, uint32_t group)
{
	return retention_group(c->retention, group)->parent;
}

static uint64_t fan_out(const struct chooser *c, uint32_t group)
{
	uint32_t above = parent_of(c, group);
	while (above != PATH_TOP && !is_object(c, above))
		above = parent_of(c, above);
	return count_of(c, group) / max_u64(count_of(c, above), 1);
}

// Whatever such objects hold, that they are there at all is the fault.
static bool is_leak_itself(const struct chooser *c, uint32_t group)
{
	return group_is_handlers(c->retention, group) ||
	       is_named(c->retention, group, SCHEDULED_TIMER) ||
	       retention_group_type(c->retention, parent_of(c, group))->role == NODE_FINALIZER ||
	       group_holds_contexts(c->retention, group);
}

static bool hangs_on_few(const struct chooser *c, uint32_t inner, uint32_t outer)
{
	for (uint32_t at = inner; at != outer; at = parent_of(c, at))
		if (is_object(c, at) && count_of(c, at) < FAR &&
		    LEAST_FAN_OUT * count_of(c, at) <= count_of(c, outer))
			return true;
	return false;
}

// Whether the piles from `first` on, which lie under the group, say more than it does.
static bool inner_piles_win(const struct chooser *c, uint32_t group, size_t first)
{
	bool is_pile = fan_out(c, group) >= LEAST_FAN_OUT;
	bool yields = is_pile && !is_leak_itself(c, group);
	uint64_t weight = 0;
	for (size_t i = first; i < c->piles.count; i++) {
		uint32_t inner = c->piles.items[i].group;
		if (!is_pile || hangs_on_few(c, inner, group) ||
		    (yields && fan_out(c, inner) > FAR * count_of(c, group)))
			weight += c->piles.items[i].weight;
	}
	if (is_pile)
		return 2 * weight >= c->weights[group];
	return weight && 4 * weight >= bytes_of(c, group); // A table may outweigh small items.
}

static int64_t retained_by(const struct chooser *c, uint32_t group)
{
	return GROWTH(retention_group(c->retention, group), retained);
}

// Many small subscribers may all refer to one large object, which is then on their path but not
// theirs. They are a pile beside it.
static void add_beside_inner(struct chooser *c, uint32_t group, size_t first)
{
	uint64_t rest = c->weights[group];
	for (size_t i = first; i < c->piles.count; i++)
		rest -= c->piles.items[i].weight;
	if (fan_out(c, group) >= LEAST_FAN_OUT && rest >= c->least &&
	    retained_by(c, group) <= (int64_t)rest && is_leak_itself(c, group))
		*array_add(&c->piles) = (struct pile){ group, rest };
}

// The description of the runtime's own events is built when a dump's session starts.
static bool is_blameless(const struct chooser *c, uint32_t group)
{
	const struct dump_type *type = retention_group_type(c->retention, group);
	return type->role == NODE_UNROOTED || strstr(type->name, "EventSource+EventMetadata") ||
	       !strcmp(type->name, "EventMetadata[]");
}

static void weigh(struct chooser *c, uint32_t group)
{
	c->weights[group] = bytes_of(c, group);
	if (is_named(c->retention, group, LOADER_ALLOCATOR))
		c->weights[group] += count_of(c, group) * CONTEXT_WEIGHT;
	path_for_each_child(child, c->paths, group)
	{
		if (!is_blameless(c, child))
			weigh(c, child);
		c->weights[group] += c->weights[child];
	}
}

static void find_piles(struct chooser *c, uint32_t group)
{
	size_t first = c->piles.count;
	path_for_each_child(child, c->paths, group) if (c->weights[child] >= c->least)
		find_piles(c, child);
	if (!is_object(c, group))
		return;
	if (inner_piles_win(c, group, first)) {
		add_beside_inner(c, group, first);
		return;
	}
	c->piles.count = first;
	*array_add(&c->piles) = (struct pile){ group, c->weights[group] };
}

static void add_suspect(struct retention *retention, uint32_t index, uint32_t pile)
{
	*array_add(&retention->suspects) =
		(struct suspect){ .group = index,
				  .pile = pile,
				  .rank = GROWTH(retention_group(retention, index), retained) };
}

// A table's keys are small, and it is their values that one is after.
static uint32_t weak_table_under(const struct chooser *c, uint32_t group)
{
	path_for_each_child(child, c->paths,
			    group) if (retention_group_type(c->retention, child)->role ==
					       NODE_DEPENDENT &&
				       2 * c->weights[child] >= c->weights[group]) return child;
	return 0;
}

// Adds the first objects of the application's own on the ways down, and returns their weight.
static uint64_t add_own_objects(struct chooser *c, uint32_t group, struct pile pile, int links)
{
	const struct dump_type *type = retention_group_type(c->retention, group);
	if (FAR * c->weights[group] < pile.weight || links > MAX_LINKS ||
	    hangs_on_few(c, group, pile.group))
		return 0;
	bool is_own = dump_type_is_application(type) && !group_is_handlers(c->retention, group);
	if ((is_own || dump_type_is_async(type)) && !weak_table_under(c, group)) {
		add_suspect(c->retention, group, pile.group);
		return c->weights[group];
	}
	uint64_t weight = 0;
	path_for_each_child(child, c->paths, group) weight +=
		add_own_objects(c, child, pile, links + 1);
	return weight;
}

static uint32_t past_links(const struct chooser *c, uint32_t group)
{
	uint32_t table = weak_table_under(c, group);
	if (!table && !dump_type_is_link(retention_group_type(c->retention, group)) &&
	    !group_is_handlers(c->retention, group))
		return group;
	path_for_each_child(child, c->paths, group)
	{
		uint32_t end = 2 * c->weights[child] > c->weights[group] ? past_links(c, child) : 0;
		if (end && is_object(c, end))
			return end;
	}
	return group;
}

// Objects that share what they hold, with each other or with others, retain little of it.
static uint32_t real_owner(const struct chooser *c, uint32_t group)
{
	uint32_t best = group;
	if (2 * retained_by(c, group) >= (int64_t)c->weights[group])
		return best;
	path_for_each_child(child, c->paths, group)
	{
		uint32_t owner = c->weights[child] >= c->least ? real_owner(c, child) : group;
		if (is_object(c, owner) && retained_by(c, owner) > retained_by(c, best))
			best = owner;
	}
	return best;
}

static void add_suspects_of_pile(struct chooser *c, struct pile pile)
{
	size_t first = c->retention->suspects.count;
	bool is_pile = fan_out(c, pile.group) >= LEAST_FAN_OUT;
	// A few small keys of the application's do not name a cache of large arrays.
	uint64_t weight = is_pile ? add_own_objects(c, pile.group, pile, 0) : 0;
	if (weight && (4 * weight >= pile.weight || is_leak_itself(c, pile.group)))
		return;
	c->retention->suspects.count = first;
	uint32_t group = pile.group;
	if (pile.weight == c->weights[group]) // Else what lies under it is another pile's.
		group = real_owner(c, is_pile ? past_links(c, group) : group);
	add_suspect(c->retention, group, pile.group);
}

// Objects with two paths may take one in the baseline, and the other now.
static bool has_only_moved(const struct retention *retention, uint32_t group)
{
	const struct dump_type *type = retention_group_type(retention, group);
	return !retention_group(retention, group)->before.count && GROWTH(type, count) <= 0 &&
	       GROWTH(type, retained) <= 0;
}

ORDER(by_rank, struct suspect, COMPARE(b->rank, a->rank) ?: COMPARE(a->group, b->group));

static void keep_largest(struct retention *retention, size_t count)
{
	array_sort(&retention->suspects, by_rank);
	uint32_t last = PATH_TOP; // Two piles may lead to one group.
	array_keep(suspect, &retention->suspects,
		   suspect->group != last && (last = suspect->group));
	retention->suspects.count = min_u64(retention->suspects.count, count);
}

void suspects_find(struct retention *retention)
{
	size_t count = retention->paths.groups.count;
	scoped_free uint64_t *weights = must_new_array(uint64_t, count);
	struct chooser c = { .retention = retention,
			     .paths = &retention->paths,
			     .weights = weights };
	weigh(&c, PATH_TOP);
	c.least = max_u64(weights[PATH_TOP] / LEAST_SHARE, LEAST_BYTES);
	find_piles(&c, PATH_TOP);
	array_for_each(pile, &c.piles)
		add_suspects_of_pile(&c, *pile);
	array_deinit(&c.piles);
	array_for_each(suspect, &retention->suspects)
		if (group_holds_contexts(retention, suspect->group))
			suspect->rank = (int64_t)weights[suspect->group];
	array_keep(suspect, &retention->suspects,
		   suspect->rank >= (int64_t)c.least / 4 &&
			   !has_only_moved(retention, suspect->group));
	keep_largest(retention, MAX_SUSPECTS);
}

void suspects_of_types(struct retention *retention, const bool *is_wanted)
{
	for (uint32_t group = PATH_TOP + 1; group < retention->paths.groups.count; group++)
		if (is_wanted[retention_group(retention, group)->type])
			add_suspect(retention, group, group);
	keep_largest(retention, MAX_PATHS_OF_A_TYPE);
}
