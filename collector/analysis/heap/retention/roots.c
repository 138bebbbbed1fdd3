#include "collector/analysis/heap/retention/roots.h"

#include "collector/analysis/heap/retention/type_names.h"

static bool is_root_label(const struct heap_dump *dump, uint32_t node)
{
	enum node_role role = node_type(dump, node)->role;
	return role >= NODE_STATIC && role <= NODE_FINALIZER;
}

static void list_labels(struct heap_roots *roots, const struct heap_dump *dump)
{
	scoped_free uint64_t *seen = node_set_new(dump->count);
	ARRAY(uint32_t) found = { 0 };
	*array_add(&found) = dump->root;
	node_set_add(seen, dump->root);
	for (size_t i = 0; i < found.count; i++)
		node_for_each_edge(edge, dump, found.items[i]) if (is_root_label(dump, *edge) &&
								   node_set_add(seen, *edge)) *
			array_add(&found) = *edge;
	for (enum node_role role = 0; role <= NODE_MISSING; role++)
		array_for_each(label, &found)
			if (node_type(dump, *label)->role == role)
				*array_add(&roots->labels) = *label;
	array_deinit(&found);
}

static void make_spare(struct heap_roots *roots, uint32_t label, uint32_t *edge)
{
	*array_add(&roots->spares) = (struct spare_root){ label, *edge };
	node_set_add(roots->spare_nodes, *edge);
	*edge = label;
}

// The runtime keeps static fields in arrays of objects. Handles hold those, but for a collectible
// context: there its LoaderAllocator does, directly or through another array.
struct static_tables {
	const struct heap_dump *dump;
	uint64_t *seen, *contents;
	ARRAY(uint32_t) list;
};

static void static_tables_deinit(struct static_tables *tables)
{
	free_all(tables->seen, tables->contents);
	array_deinit(&tables->list);
}

static struct static_tables no_tables(const struct heap_dump *dump)
{
	return (struct static_tables){
		dump, node_set_new(dump->count), node_set_new(dump->count), { 0 }
	};
}

static void add_tables_under(struct static_tables *tables, uint32_t holder)
{
	const struct heap_dump *dump = tables->dump;
	node_for_each_edge(table, dump, holder)
	{
		if (strcmp(node_type(dump, *table)->name, OBJECT_ARRAY) != 0 ||
		    !node_set_add(tables->seen, *table))
			continue;
		*array_add(&tables->list) = *table;
		node_for_each_edge(edge, dump, *table) node_set_add(tables->contents, *edge);
	}
}

static void find_context_tables(struct static_tables *tables)
{
	const struct heap_dump *dump = tables->dump;
	const struct dump_type *allocator =
		array_find(type, &dump->types, !strcmp(type->name, LOADER_ALLOCATOR));
	for (uint32_t node = 0; allocator && node < dump->count; node++)
		if (node_type(dump, node) == allocator)
			add_tables_under(tables, node);
	for (size_t i = 0, outer = tables->list.count; i < outer; i++)
		add_tables_under(tables, tables->list.items[i]);
}

static void sort_out_statics(struct heap_roots *roots, struct heap_dump *dump)
{
	scoped(static_tables_deinit) struct static_tables lasting = no_tables(dump);
	scoped(static_tables_deinit) struct static_tables collectible = no_tables(dump);
	scoped_free uint64_t *named = node_set_new(dump->count);
	find_context_tables(&collectible);
	array_for_each(label, &roots->labels)
		if (node_type(dump, *label)->role == NODE_HANDLE)
			add_tables_under(&lasting, *label);
	array_for_each(label, &roots->labels) {
		if (node_type(dump, *label)->role != NODE_STATIC)
			continue;
		node_for_each_edge(edge, dump, *label)
		{
			if (node_set_has(lasting.contents, *edge) ||
			    !node_set_has(collectible.contents, *edge)) {
				node_set_add(named, *edge);
				continue;
			}
			must_put(&roots->context_statics, *edge,
				 MAP_VALUE(dump->type_of[*label] + 1));
			make_spare(roots, *label, edge);
		}
	}
	// A field's label and its place in the table are one and the same reference.
	array_for_each(table, &lasting.list)
		node_for_each_edge(edge, dump, *table) if (node_set_has(named, *edge)) *edge =
			*table;
}

void heap_roots_find(struct heap_roots *roots, struct heap_dump *dump)
{
	*roots = (struct heap_roots){ .spare_nodes = node_set_new(dump->count),
				      .dependent_type = DUMP_NONE };
	list_labels(roots, dump);
	sort_out_statics(roots, dump);
	// A value lives by its key. Only braid's dumps say which that is.
	array_for_each(label, &roots->labels) {
		if (!dump->by_braid || node_type(dump, *label)->role != NODE_DEPENDENT)
			continue;
		roots->dependent_type = dump->type_of[*label];
		node_for_each_edge(edge, dump, *label) make_spare(roots, *label, edge);
	}
}

void heap_roots_deinit(struct heap_roots *roots)
{
	array_deinit(&roots->labels);
	array_deinit(&roots->spares);
	free(roots->spare_nodes);
	map_deinit(&roots->context_statics);
}
