#include "collector/output/export/gcdump_nodes.h"

#define PACKED_MAX_SIZE 5

// Large objects of a type are told apart by their order of size.
static const char *const size_suffixes[] = {
	"",
	" (Bytes > 1K)",
	" (Bytes > 10K)",
	" (Bytes > 100K)",
	" (Bytes > 1M)",
	" (Bytes > 10M)",
	" (Bytes > 100M)",
};
#define SIZE_CLASSES ARRAY_SIZE(size_suffixes)

// The fixed nodes of the tree of roots. One for each static field follows them.
enum {
	GROUP_STATICS = HEAP_ROOT_KINDS,
	GROUP_THREAD_STATICS,
	GROUP_OTHER_ROOTS,
	GROUP_TOP,
	GROUP_COUNT,
};

static const struct {
	const char *name;
	int parent;
} groups[GROUP_COUNT] = {
	[HEAP_ROOT_LOCAL] = { "[local vars]", GROUP_TOP },
	[HEAP_ROOT_FINALIZER] = { "[finalizer Handles]", GROUP_OTHER_ROOTS },
	[HEAP_ROOT_STRONG_HANDLE] = { "[strong Handles]", GROUP_OTHER_ROOTS },
	[HEAP_ROOT_PINNING_HANDLE] = { "[pinning Handles]", GROUP_OTHER_ROOTS },
	[HEAP_ROOT_COUNTED_HANDLE] = { "[COM/WinRT Objects]", GROUP_OTHER_ROOTS },
	[HEAP_ROOT_DEPENDENT_HANDLE] = { "[Dependent Handles]", GROUP_OTHER_ROOTS },
	[HEAP_ROOT_OTHER] = { "[other Handles]", GROUP_OTHER_ROOTS },
	[GROUP_STATICS] = { "[static vars]", GROUP_TOP },
	[GROUP_THREAD_STATICS] = { "[thread static vars]", GROUP_TOP },
	[GROUP_OTHER_ROOTS] = { "[other roots]", GROUP_TOP },
	[GROUP_TOP] = { "[.NET Roots]", -1 },
};

struct dependent_edge {
	uint32_t key;
	uint64_t value;
};

struct builder {
	const struct heap_walk *walk;
	struct gcdump_nodes *nodes;
	uint32_t *file_types; // By the walk's type and size class; 0 until used.
	struct map outside; // From an address to its node.
	ARRAY(struct dependent_edge) dependents; // In the order of their keys.
	uint32_t first_group, first_static, first_outside;
	uint32_t current; // The node being written.
};

// Signed, in groups of seven bits, the most significant first.
static inline void put_packed(struct buffer *blob, int32_t value)
{
	uint8_t *start = must(buffer_reserve(blob, PACKED_MAX_SIZE)), *out = start;
	int bits = 32 - __builtin_clrsb(value);
	for (int shift = (bits - 1) / 7 * 7; shift > 0; shift -= 7)
		*out++ = (uint8_t)(value >> shift) | 0x80;
	*out++ = value & 0x7f;
	blob->size += out - start;
}

static uint32_t take_packed_count(const uint8_t **in)
{
	uint32_t value = 0;
	do
		value = value << 7 | (**in & 0x7f);
	while (*(*in)++ & 0x80);
	return value;
}

size_t gcdump_nodes_next(const struct gcdump_nodes *nodes, size_t offset)
{
	const uint8_t *in = nodes->blob.data + offset;
	if (take_packed_count(&in) & 1)
		take_packed_count(&in);
	for (uint32_t children = take_packed_count(&in); children; in++)
		children -= !(*in & 0x80);
	return in - nodes->blob.data;
}

static uint32_t add_type(struct builder *builder, char *name, const char *module, int32_t size)
{
	*array_add(&builder->nodes->types) = (struct stored_type){ name, NULL, module, size };
	return builder->nodes->types.count - 1;
}

static uint32_t file_type(struct builder *builder, uint32_t walk_type, int32_t size)
{
	size_t size_class = size > 1000;
	for (int64_t bound = 10000; size >= bound && size_class < SIZE_CLASSES - 1; bound *= 10)
		size_class++;
	uint32_t *index = &builder->file_types[walk_type * SIZE_CLASSES + size_class];
	if (!*index) {
		const struct heap_types *types = &builder->walk->types;
		const struct heap_type *type = &types->list.items[walk_type];
		*index = add_type(builder,
				  must_format("%s%s", type->name, size_suffixes[size_class]),
				  heap_types_module(types, type), size);
		builder->nodes->types.items[*index].full_name = copy_or_null(type->full_name);
	}
	return *index;
}

static void begin_node(struct builder *builder, uint32_t type, int32_t size, uint64_t children)
{
	struct gcdump_nodes *nodes = builder->nodes;
	bool own_size = size != nodes->types.items[type].size;
	put_packed(&nodes->blob, type << 1 | own_size);
	if (own_size)
		put_packed(&nodes->blob, size);
	put_packed(&nodes->blob, children);
	builder->current = nodes->count++;
}

static void put_child(struct builder *builder, uint32_t child)
{
	put_packed(&builder->nodes->blob, (int32_t)(child - builder->current));
}

static uint32_t outside_node(struct builder *builder, uint64_t address)
{
	uint32_t node = MAP_NUMBER(map_get(&builder->outside, address));
	if (!node) {
		node = builder->first_outside + builder->outside.count;
		must_put(&builder->outside, address, MAP_VALUE(node));
		*array_add(&builder->nodes->further_addresses) = address;
	}
	return node;
}

static inline void put_found(struct builder *builder, struct heap_reference to)
{
	put_child(builder,
		  to.object != HEAP_NO_OBJECT ? to.object : outside_node(builder, to.address));
}

static void put_reference(struct builder *builder, uint64_t address)
{
	put_found(builder, (struct heap_reference){
				   address, heap_graph_find(&builder->walk->graph, address) });
}

ORDER(by_key, struct dependent_edge, COMPARE(a->key, b->key) ?: COMPARE(a->value, b->value));

static void order_dependents(struct builder *builder)
{
	const struct heap_walk *walk = builder->walk;
	array_for_each(dependent, &walk->dependents) {
		uint32_t key = heap_graph_find(&walk->graph, dependent->key);
		*array_add(&builder->dependents) = (struct dependent_edge){ key, dependent->value };
	}
	array_add(&builder->dependents)->key = HEAP_NO_OBJECT; // Ends every search.
	array_sort(&builder->dependents, by_key);
}

// The key of a dependent handle gets its value as a child, which shows what keeps that alive.
static void put_objects(struct builder *builder)
{
	struct heap_reading reading = heap_graph_read(&builder->walk->graph);
	order_dependents(builder);
	const struct dependent_edge *dependent = builder->dependents.items;
	for (uint32_t number = 0; number < builder->first_group; number++) {
		struct heap_object object = heap_read_object(&reading);
		int32_t size = min_u64(object.size, INT32_MAX);
		size_t dependents = 0;
		while (dependent[dependents].key == number)
			dependents++;
		begin_node(builder, file_type(builder, object.type, size), size,
			   object.reference_count + dependents);
		for (uint64_t i = 0; i < object.reference_count; i++)
			put_found(builder, heap_read_reference(&reading));
		for (; dependents; dependents--)
			put_reference(builder, dependent++->value);
	}
}

static void begin_root(struct builder *builder, char *name, size_t children)
{
	begin_node(builder, add_type(builder, name, NULL, 0), 0, children);
}

static void put_group(struct builder *builder, int group)
{
	const struct heap_walk *walk = builder->walk;
	if (group < HEAP_ROOT_KINDS) {
		begin_root(builder, must_strdup(groups[group].name), walk->roots[group].count);
		array_for_each(address, &walk->roots[group])
			put_reference(builder, *address);
		return;
	}
	ARRAY(uint32_t) children = { 0 };
	for (int child = 0; child < GROUP_COUNT; child++)
		if (groups[child].parent == group)
			*array_add(&children) = builder->first_group + child;
	for (size_t i = 0; i < walk->statics.count; i++)
		if (group ==
		    (walk->statics.items[i].per_thread ? GROUP_THREAD_STATICS : GROUP_STATICS))
			*array_add(&children) = builder->first_static + i;
	begin_root(builder, must_strdup(groups[group].name), children.count);
	array_for_each(child, &children)
		put_child(builder, *child);
	array_deinit(&children);
}

static void put_roots(struct builder *builder)
{
	const struct heap_walk *walk = builder->walk;
	for (int group = 0; group < GROUP_COUNT; group++)
		put_group(builder, group);
	array_for_each(root, &walk->statics) {
		begin_root(builder, must_format("[static var %s]", root->field), 1);
		if (root->owner)
			builder->nodes->types.items[builder->nodes->types.count - 1].full_name =
				must_format("[static var %s.%s]", root->owner, root->field);
		put_reference(builder, root->object);
	}
}

void gcdump_nodes_build(const struct heap_walk *walk, struct gcdump_nodes *nodes)
{
	size_t type_slots = walk->types.list.count * SIZE_CLASSES;
	struct builder builder = {
		.walk = walk,
		.nodes = nodes,
		.file_types = must_new_array(uint32_t, type_slots),
		.first_group = walk->graph.object_count,
	};
	builder.first_static = builder.first_group + GROUP_COUNT;
	builder.first_outside = builder.first_static + walk->statics.count;
	*nodes = (struct gcdump_nodes){ .root = builder.first_group + GROUP_TOP };
	for (uint32_t root = builder.first_group; root < builder.first_outside; root++)
		array_add(&nodes->further_addresses);

	begin_root(&builder, must_strdup("UNDEFINED"), 0);
	nodes->first_offset = nodes->blob.size;
	nodes->count = 0;
	put_objects(&builder);
	put_roots(&builder);
	uint32_t outside_type = add_type(&builder, must_strdup("[outside the GC heap]"), NULL, 0);
	for (size_t i = 0; i < builder.outside.count; i++)
		begin_node(&builder, outside_type, 0, 0);

	free(builder.file_types);
	map_deinit(&builder.outside);
	array_deinit(&builder.dependents);
}

struct error *gcdump_nodes_to_dump(const struct gcdump_nodes *nodes, struct heap_dump *dump)
{
	struct stored_graph stored = {
		.types = nodes->types.items,
		.type_count = nodes->types.count,
		.blob = buffer_span(&nodes->blob),
		.first_offset = nodes->first_offset,
		.count = nodes->count,
		.root = nodes->root,
		.by_braid = true,
		.has_full_names = true,
	};
	return heap_dump_build(dump, &stored);
}

void gcdump_nodes_deinit(struct gcdump_nodes *nodes)
{
	array_for_each(type, &nodes->types)
		free_all(type->name, type->full_name);
	array_deinit(&nodes->types);
	buffer_deinit(&nodes->blob);
	array_deinit(&nodes->further_addresses);
}
