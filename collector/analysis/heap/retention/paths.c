#include "collector/analysis/heap/retention/paths.h"

#include "collector/analysis/heap/retention/type_names.h"

// A type that comes more often on one path is a recursion. Collections recur without being one.
#define APPLICATION_REPEATS 2
#define LIBRARY_REPEATS 4
#define LEAST_GROUP_LIMIT 100000
#define NODES_FOR_A_GROUP 100

struct finder {
	struct heap_paths *paths;
	const struct heap_dump *dump;
	const struct heap_roots *roots;
	const struct dominators *tree;
	uint8_t *repeats; // Allowed, for each type.
	uint32_t gap_type;
	size_t limit; // Of whole paths. As many gaps may follow, and twice as many groups in them.
	uint64_t *seen;
	uint32_t *queue, queued, done;
};

static uint64_t step_key(uint32_t group, uint32_t type)
{
	return (uint64_t)group << 32 | type;
}

uint32_t heap_paths_child(const struct heap_paths *paths, uint32_t parent, uint32_t type)
{
	uint64_t place = MAP_NUMBER(map_get(&paths->steps, step_key(parent, type)));
	return place && paths->groups.items[place - 1].parent == parent ? place - 1 : 0;
}

bool heap_paths_is_within(const struct heap_paths *paths, uint32_t group, uint32_t ancestor)
{
	while (group > ancestor)
		group = paths->groups.items[group].parent;
	return group == ancestor;
}

static uint32_t child_group(struct heap_paths *paths, uint32_t parent, uint32_t type)
{
	uint32_t child = heap_paths_child(paths, parent, type);
	if (child)
		return child;
	struct path_group *group = array_add(&paths->groups), *above = &paths->groups.items[parent];
	*group = (struct path_group){ .type = type,
				      .depth = above->depth + 1,
				      .parent = parent,
				      .next_sibling = above->first_child };
	must_put(&paths->steps, step_key(parent, type), MAP_VALUE(paths->groups.count));
	return above->first_child = paths->groups.count - 1;
}

// Past a gap, objects are told apart by their types alone.
static uint32_t group_past_gap(struct finder *f, uint32_t gap, uint32_t type)
{
	if (f->paths->groups.count < 4 * f->limit)
		return child_group(f->paths, gap, type);
	return heap_paths_child(f->paths, gap, type) ?: gap;
}

static uint32_t choose_group(struct finder *f, uint32_t from, uint32_t type)
{
	const struct path_group *groups = f->paths->groups.items;
	if (groups[from].type == type)
		return from;
	if (groups[from].type == f->gap_type)
		return group_past_gap(f, from, type);
	if (groups[groups[from].parent].type == f->gap_type)
		return group_past_gap(f, groups[from].parent, type);
	uint32_t nearest = 0, repeats = 0;
	for (uint32_t at = from; at != PATH_TOP; at = groups[at].parent)
		if (groups[at].type == type && !repeats++)
			nearest = at;
	if (repeats >= f->repeats[type])
		return nearest;
	if (groups[from].depth + 2 < PATH_MAX_DEPTH && f->paths->groups.count < f->limit)
		return child_group(f->paths, from, type);
	return group_past_gap(f, child_group(f->paths, from, f->gap_type), type);
}

static inline uint32_t step(struct finder *f, uint32_t from, uint32_t type)
{
	struct map *steps = &f->paths->steps;
	uint64_t known = MAP_NUMBER(map_get(steps, step_key(from, type)));
	if (likely(known))
		return known - 1;
	uint32_t group = choose_group(f, from, type);
	if (steps->count < 4 * f->limit)
		must_put(steps, step_key(from, type), MAP_VALUE(group + 1));
	return group;
}

static void add_member(struct finder *f, uint32_t group, uint32_t node)
{
	struct dump_amount *amount = &f->paths->groups.items[group].now;
	amount->count++;
	amount->bytes += f->dump->size_of[node];
	f->paths->group_of[node] = group;
	f->queue[f->queued++] = node;
}

// The label of a reference that is no field of its holder, or DUMP_NONE. A key's values come
// after its own references, from `values` on.
static uint32_t label_between(const struct finder *f, uint32_t holder, const uint32_t *edge,
			      const uint32_t *values)
{
	uint64_t field = MAP_NUMBER(map_get(&f->roots->context_statics, *edge));
	if (field)
		return strcmp(node_type(f->dump, holder)->name, OBJECT_ARRAY) ? DUMP_NONE
									      : field - 1;
	return edge >= values && f->tree->parent[*edge] == holder ? f->roots->dependent_type
								  : DUMP_NONE;
}

static void expand(struct finder *f, uint32_t node)
{
	const struct heap_dump *dump = f->dump;
	const uint64_t *spares = f->roots->spare_nodes;
	const uint32_t *values = dump->edges + dump->first_edge[node + 1];
	while (f->roots->spares.count && values > dump->edges + dump->first_edge[node] &&
	       node_set_has(spares, values[-1]))
		values--;
	node_for_each_edge(edge, dump, node)
	{
		if (!node_set_add(f->seen, *edge))
			continue;
		uint32_t from = f->paths->group_of[node];
		uint32_t label = node_set_has(spares, *edge) ? label_between(f, node, edge, values)
							     : DUMP_NONE;
		if (label != DUMP_NONE)
			from = step(f, from, label);
		uint32_t group = step(f, from, dump->type_of[*edge]);
		add_member(f, group, *edge);
		f->paths->groups.items[group].shared +=
			group != from && f->tree->parent[*edge] != node;
	}
}

static void expand_all(struct finder *f)
{
	while (f->done < f->queued)
		expand(f, f->queue[f->done++]);
}

static uint32_t root_group(struct finder *f, uint32_t label)
{
	return child_group(f->paths, PATH_TOP, f->dump->type_of[label]);
}

static void follow_roots(struct finder *f)
{
	const struct heap_dump *dump = f->dump;
	array_for_each(label, &f->roots->labels)
		node_set_add(f->seen, *label);
	enum node_role role = NODE_OBJECT;
	array_for_each(label, &f->roots->labels) {
		if (node_type(dump, *label)->role != role)
			expand_all(f);
		role = node_type(dump, *label)->role;
		add_member(f, root_group(f, *label), *label);
	}
	expand_all(f);
	array_for_each(spare, &f->roots->spares) {
		if (node_set_add(f->seen, spare->node))
			add_member(f,
				   step(f, root_group(f, spare->label), dump->type_of[spare->node]),
				   spare->node);
		expand_all(f);
	}
}

static void add_up(struct heap_paths *paths, const struct heap_dump *dump,
		   const struct dominators *tree)
{
	scoped_free uint64_t *retained =
		dominators_retained(tree, dump, paths->group_of, paths->groups.count);
	for (size_t i = paths->groups.count; --i;) {
		struct path_group *group = &paths->groups.items[i];
		struct path_group *parent = &paths->groups.items[group->parent];
		group->now.retained += retained[i];
		parent->reached += group->reached += group->now.bytes;
		// A label that is no node stands for what follows it.
		if (!parent->now.count && dump->types.items[parent->type].role != NODE_GAP)
			parent->now.retained += group->now.retained;
	}
}

void heap_paths_find(struct heap_paths *paths, struct heap_dump *dump,
		     const struct heap_roots *roots, const struct dominators *tree)
{
	uint32_t unrooted = heap_dump_type(dump, "no root", "", NODE_UNROOTED);
	struct finder f = {
		paths,
		dump,
		roots,
		tree,
		.gap_type = heap_dump_type(dump, "...", "", NODE_GAP),
		.limit = max_u64(LEAST_GROUP_LIMIT, dump->count / NODES_FOR_A_GROUP),
		.seen = node_set_new(dump->count),
		.queue = node_array(dump->count),
	};
	f.repeats = must_new_array(uint8_t, dump->types.count);
	for (size_t i = 0; i < dump->types.count; i++)
		f.repeats[i] = dump_type_is_application(&dump->types.items[i]) ? APPLICATION_REPEATS
									       : LIBRARY_REPEATS;
	*paths = (struct heap_paths){ .group_of = node_array(dump->count) };
	array_add(&paths->groups)->type = unrooted; // PATH_TOP, whose type is never shown.
	follow_roots(&f);
	uint32_t rest = child_group(paths, PATH_TOP, unrooted);
	for (uint32_t node = 0; node < dump->count; node++)
		if (!node_set_has(f.seen, node))
			add_member(&f, child_group(paths, rest, dump->type_of[node]), node);
	free_all(f.repeats, f.seen, f.queue);
	add_up(paths, dump, tree);
}

void heap_paths_deinit(struct heap_paths *paths)
{
	array_deinit(&paths->groups);
	map_deinit(&paths->steps);
	free(take_ptr(&paths->group_of));
}
