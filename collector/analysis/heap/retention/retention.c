#include "collector/analysis/heap/retention/retention.h"

#include "collector/analysis/heap/retention/async.h"
#include "collector/analysis/heap/retention/explain.h"
#include "collector/analysis/heap/retention/neighbours.h"
#include "collector/analysis/heap/retention/suspects.h"
#include "collector/analysis/heap/retention/type_names.h"

static void measure(struct retention *retention)
{
	struct heap_dump *dump = &retention->dump;
	scoped(heap_roots_deinit) struct heap_roots roots = { 0 };
	scoped(dominators_deinit) struct dominators tree = { 0 };
	heap_roots_find(&roots, dump);
	dominators_find(&tree, dump, &roots);
	scoped_free uint64_t *retained =
		dominators_retained(&tree, dump, dump->type_of, dump->types.count);
	for (size_t type = 0; type < dump->types.count; type++)
		dump->types.items[type].now.retained = retained[type];
	async_count_waiting(dump, &tree);
	heap_paths_find(&retention->paths, dump, &roots, &tree);
}

static void add_up(struct retention *retention)
{
	array_for_each(type, &retention->dump.types) {
		retention->now.count += type->role == NODE_OBJECT ? type->now.count : 0;
		retention->now.bytes += type->now.bytes;
		retention->load_contexts +=
			strcmp(type->name, LOADER_ALLOCATOR) ? 0 : type->now.count;
	}
	// A local variable may point to what is no object at all, and that is not missing.
	for (uint32_t i = PATH_TOP + 1; i < retention->paths.groups.count; i++) {
		const struct path_group *group = retention_group(retention, i);
		if (retention_group_type(retention, i)->role == NODE_MISSING &&
		    retention_group_type(retention, group->parent)->role != NODE_LOCAL)
			retention->missing_count += group->now.count;
	}
	path_for_each_child(root, &retention->paths,
			    PATH_TOP) if (retention_group_type(retention, root)->role ==
					  NODE_UNROOTED) retention->unrooted_bytes =
		retention_group(retention, root)->reached;
}

// Objects move, so types are matched by their names and groups by their paths.
static void compare(struct retention *retention, const struct retention *old)
{
	retention->has_baseline = true;
	retention->before = old->now;
	scoped_free uint32_t *types = must_new_array(uint32_t, old->dump.types.count);
	for (size_t i = 0; i < old->dump.types.count; i++) {
		const struct dump_type *type = &old->dump.types.items[i];
		types[i] = heap_dump_type(&retention->dump, type->name, type->module, type->role);
		retention->dump.types.items[types[i]].before = type->now;
		retention->dump.types.items[types[i]].waiting_before = type->waiting;
	}
	scoped_free uint32_t *groups = must_new_array(uint32_t, old->paths.groups.count);
	for (uint32_t i = PATH_TOP + 1; i < old->paths.groups.count; i++) {
		const struct path_group *group = retention_group(old, i);
		if (group->parent == PATH_TOP || groups[group->parent])
			groups[i] = heap_paths_child(&retention->paths, groups[group->parent],
						     types[group->type]);
		if (!groups[i])
			continue;
		retention->paths.groups.items[groups[i]].before = group->now;
		retention->paths.groups.items[groups[i]].reached_before = group->reached;
	}
}

// A part of a name will do only if no type has that name.
static struct error *select_types(const struct heap_dump *dump, const char *name, bool *is_wanted)
{
	for (int loosely = 0; loosely < 2; loosely++) {
		bool any = false;
		for (size_t i = 0; i < dump->types.count; i++) {
			const struct dump_type *type = &dump->types.items[i];
			is_wanted[i] = type->role == NODE_OBJECT &&
				       (!name || (loosely ? strcasestr(type->name, name) != NULL
							  : dump_type_is_named(type, name)));
			any |= is_wanted[i];
		}
		if (any || !name)
			return NULL;
	}
	return error_new("no object has a type named like '%s'", name);
}

struct ranked_type {
	int64_t rank;
	const struct dump_type *type;
};

ORDER(by_rank, struct ranked_type,
      COMPARE(b->rank, a->rank) ?: strcmp(a->type->name, b->type->name) ?: COMPARE(a->type, b->type));

static void list_types(struct retention *retention, const bool *is_wanted, bool by_retained)
{
	const struct dump_type *types = retention->dump.types.items;
	ARRAY(struct ranked_type) ranked = { 0 };
	array_for_each(type, &retention->dump.types)
		if (is_wanted[type - types])
			*array_add(&ranked) = (struct ranked_type){
				by_retained ? GROWTH(type, retained) : GROWTH(type, bytes), type
			};
	array_sort(&ranked, by_rank);
	array_for_each(row, &ranked)
		*array_add(&retention->types) = row->type - types;
	array_deinit(&ranked);
}

struct error *retention_analyse(struct retention *retention,
				const struct retention_options *options)
{
	measure(retention);
	add_up(retention);
	if (options->baseline)
		compare(retention, options->baseline);
	scoped_free bool *is_wanted = must_new_array(bool, retention->dump.types.count);
	TRY(select_types(&retention->dump, options->type, is_wanted));
	list_types(retention, is_wanted, options->by_retained);
	async_list_methods(retention);
	if (options->type)
		suspects_of_types(retention, is_wanted);
	else
		suspects_find(retention);
	array_for_each(suspect, &retention->suspects)
		suspect_explain(retention, suspect);
	suspects_find_neighbours(retention);
	heap_dump_drop_graph(&retention->dump);
	free(take_ptr(&retention->paths.group_of));
	return NULL;
}

void retention_deinit(struct retention *retention)
{
	array_for_each(suspect, &retention->suspects)
		free_all(suspect->path.items, suspect->sentence, suspect->holds.items,
			 suspect->other_holders.items);
	array_deinit(&retention->suspects);
	array_deinit_freeing_member(&retention->async_methods, name);
	array_deinit(&retention->types);
	heap_paths_deinit(&retention->paths);
	heap_dump_deinit(&retention->dump);
	*retention = (struct retention){ 0 };
}
