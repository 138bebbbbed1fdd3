#include "collector/analysis/heap/retention/dump.h"

#include <ctype.h>
#include <sys/mman.h>
#include <xxhash.h>

#define PACKED_MAX_SIZE 5
#define SIZE_SUFFIX " (Bytes > "
#define STATIC_PREFIX "[static var "
#define BACKING_FIELD ">k__BackingField"

static const struct label {
	const char *stored, *name;
	enum node_role role;
} labels[] = {
	{ "[local vars]", "local variable", NODE_LOCAL },
	{ "[finalizer Handles]", "finalizer queue", NODE_FINALIZER },
	{ "[strong Handles]", "strong handle", NODE_HANDLE },
	{ "[pinning Handles]", "pinned handle", NODE_HANDLE },
	{ "[COM/WinRT Objects]", "COM handle", NODE_HANDLE },
	{ "[Dependent Handles]", "ConditionalWeakTable", NODE_DEPENDENT },
	{ "[other Handles]", "other root", NODE_OTHER_ROOT },
	{ "[outside the GC heap]", "[outside the GC heap]", NODE_OUTSIDE },
	{ "UNDEFINED", "[missing]", NODE_MISSING },
};

uint32_t *node_array(size_t count)
{
	uint32_t *array = must_new_array(uint32_t, count + 1);
	// These are read at random, and small pages would miss the TLB each time.
	uintptr_t start = ((uintptr_t)array + 2 * MIB - 1) & -(2 * MIB);
	uintptr_t end = (uintptr_t)(array + count) & -(2 * MIB);
	if (start < end)
		madvise((void *)start, end - start, MADV_HUGEPAGE);
	return array;
}

void heap_dump_drop_graph(struct heap_dump *dump)
{
	free_all(take_ptr(&dump->type_of), take_ptr(&dump->size_of), take_ptr(&dump->first_edge),
		 take_ptr(&dump->edges));
}

void heap_dump_deinit(struct heap_dump *dump)
{
	heap_dump_drop_graph(dump);
	array_for_each(type, &dump->types)
		free_all(type->name, type->module);
	array_deinit(&dump->types);
	map_deinit(&dump->type_by_hash);
}

uint32_t heap_dump_type(struct heap_dump *dump, const char *name, const char *module,
			enum node_role role)
{
	uint64_t hash = XXH3_64bits_withSeed(module, strlen(module), role);
	hash = XXH3_64bits_withSeed(name, strlen(name), hash);
	for (uint64_t place; (place = MAP_NUMBER(map_get(&dump->type_by_hash, hash))); hash++) {
		const struct dump_type *type = &dump->types.items[place - 1];
		if (type->role == role && !strcmp(type->name, name) &&
		    !strcmp(type->module, module))
			return place - 1;
	}
	*array_add(&dump->types) =
		(struct dump_type){ must_strdup(name), must_strdup(module), .role = role };
	must_put(&dump->type_by_hash, hash, MAP_VALUE(dump->types.count));
	return dump->types.count - 1;
}

// Signed, in groups of seven bits, the most significant first.
static inline int32_t take_packed(struct cursor *c)
{
	uint8_t byte = cursor_u8(c);
	uint32_t value = (byte & 0x3fu) - (byte & 0x40u);
	for (int size = 1; byte & 0x80; size++) {
		c->failed |= size == PACKED_MAX_SIZE;
		byte = cursor_u8(c);
		value = value << 7 | (byte & 0x7f);
	}
	return (int32_t)value;
}

// Each reference ends in a byte below 0x80, as do a node's type and its count. Nodes that have
// references do not share bytes, so a file cannot make many of few.
static size_t most_edges(struct span blob)
{
	size_t ends = 0, at = 0;
	for (uint64_t word; at + sizeof(word) <= blob.size; at += sizeof(word)) {
		memcpy(&word, blob.data + at, sizeof(word));
		const uint64_t ones = UINT64_MAX / 0xff;
		ends += (~word >> 7 & ones) * ones >> 56;
	}
	return ends + blob.size - at;
}

// Leaves the file's own numbers of types in `type_of`.
static struct error *read_nodes(struct heap_dump *dump, const struct stored_graph *stored)
{
	struct cursor offsets = cursor_of(stored->offsets.data, stored->offsets.size);
	struct cursor c = cursor_of(stored->blob.data, stored->blob.size);
	size_t room = most_edges(stored->blob), used = 0;
	uint32_t *edges = dump->edges = node_array(room);
	cursor_seek(&c, stored->first_offset);
	for (uint32_t node = 0; node < stored->count; node++) {
		if (offsets.size)
			cursor_seek(&c, cursor_le32(&offsets));
		uint32_t head = take_packed(&c), type = head >> 1;
		if (!c.failed && type >= stored->type_count)
			return error_new("node %u has the type %u, of %zu types", node, type,
					 stored->type_count);
		int32_t size = head & 1 ? take_packed(&c) : c.failed ? 0 : stored->types[type].size;
		uint32_t children = take_packed(&c);
		if (children > room - used)
			return error_new("node %u has more references than the file holds", node);
		dump->type_of[node] = type;
		dump->size_of[node] = size < 0 ? 0 : size; // -1 is a size that is not known.
		for (; children && !c.failed; children--) {
			uint32_t child = node + (uint32_t)take_packed(&c);
			if (child >= stored->count)
				return error_new("node %u refers to node %d, of %u nodes", node,
						 (int32_t)child, stored->count);
			edges[used++] = child;
		}
		if (c.failed)
			return error_new(
				"node %u is malformed, or lies outside the nodes' %zu bytes", node,
				c.size);
		dump->first_edge[node + 1] = used;
	}
	return NULL;
}

static struct span without_size(const char *name)
{
	const char *suffix = strstr(name, SIZE_SUFFIX);
	return (struct span){ (const uint8_t *)name,
			      suffix ? (size_t)(suffix - name) : strlen(name) };
}

// dotnet-gcdump spoils the "<>" of generated names, and the "[,]" of arrays.
static void mend_brackets(char *name)
{
	for (char *at = name; *at; at++) {
		size_t commas = *at == '<' ? strspn(at + 1, ",") : 0;
		if (at[0] == '[' && at[1] == ']' && isalnum((unsigned char)at[2])) {
			at[0] = '<';
			at[1] = '>';
		} else if (commas && at[commas + 1] == '>') {
			at[0] = '[';
			at[commas + 1] = ']';
		}
	}
}

// dotnet-gcdump puts the type of a field's value where one expects the class of the field.
static const char *without_value_type(const char *field, const char *value_type)
{
	struct span type = without_size(value_type);
	if (!strncmp(field, value_type, type.size) && field[type.size] == '.')
		return field + type.size + 1;
	const char *unnamed =
		strncmp(field, "Type(0x", strlen("Type(0x")) ? NULL : strstr(field, ").");
	return unnamed ? unnamed + 2 : field;
}

// "[static var Shop.<Bus>k__BackingField]" gives "static Shop.Bus".
static char *static_name(const char *stored, const char *value_type)
{
	const char *field = stored + strlen(STATIC_PREFIX);
	if (value_type)
		field = without_value_type(field, value_type);
	char *name = must_format("static %.*s", (int)sub_or_zero(strlen(field), 1), field);
	char *open = strrchr(name, '<');
	if (open && span_ends_with(span_of(open), BACKING_FIELD)) {
		name[strlen(name) - strlen(BACKING_FIELD)] = '\0';
		memmove(open, open + 1, strlen(open));
	}
	return name;
}

struct naming {
	struct heap_dump *dump;
	const struct stored_graph *stored;
	struct map namesakes; // For a type of the dump, how many of the file's had its name.
};

// The runtime names a nested type without the classes around it, so without a namespace too.
static bool may_be_nested(const char *name)
{
	return name[strcspn(name, ".<")] != '.' && !span_ends_with(span_of(name), "]");
}

static uint32_t object_type(struct naming *naming, const struct stored_type *type, const char *name)
{
	const struct stored_graph *stored = naming->stored;
	const char *module = type->module ?: "";
	for (const char *at = module; *at; at++)
		if (*at == '/' || *at == '\\')
			module = at + 1;
	scoped_free char *plain = must_span_dup(without_size(name));
	if (!stored->by_braid)
		mend_brackets(plain);
	uint32_t index = heap_dump_type(naming->dump, plain, module, NODE_OBJECT);
	if (!stored->by_braid || stored->has_full_names || stored->plain_names ||
	    !may_be_nested(plain))
		return index;
	uint64_t number = MAP_NUMBER(map_get(&naming->namesakes, index)) + 1;
	must_put(&naming->namesakes, index, MAP_VALUE(number));
	scoped_free char *numbered = must_format("%s #%u", plain, (unsigned)number);
	return number == 1 ? index : heap_dump_type(naming->dump, numbered, module, NODE_OBJECT);
}

// `node` is the first of its type in the file.
static uint32_t own_type(struct naming *naming, uint32_t node)
{
	struct heap_dump *dump = naming->dump;
	const struct stored_graph *stored = naming->stored;
	const struct stored_type *type = &stored->types[dump->type_of[node]];
	const char *name = type->full_name && !stored->plain_names ? type->full_name : type->name;
	if (dump->size_of[node])
		return object_type(naming, type, name);
	if (span_starts_with(span_of(name), STATIC_PREFIX)) {
		const char *value_type = NULL;
		if (!stored->by_braid && dump->first_edge[node] < dump->first_edge[node + 1])
			value_type =
				stored->types[dump->type_of[dump->edges[dump->first_edge[node]]]]
					.name;
		scoped_free char *field = static_name(name, value_type);
		return heap_dump_type(dump, field, "", NODE_STATIC);
	}
	for (const struct label *label = labels; label < labels + ARRAY_SIZE(labels); label++)
		if (!strcmp(name, label->stored))
			return heap_dump_type(dump, label->name, "", label->role);
	if (node == dump->root || (name[0] == '[' && span_ends_with(span_of(name), "]")))
		return heap_dump_type(dump, name, "", NODE_OTHER_ROOT);
	return object_type(naming, type, name);
}

static void name_types(struct heap_dump *dump, const struct stored_graph *stored)
{
	struct naming naming = { dump, stored, { 0 } };
	scoped_free uint32_t *places = must_new_array(uint32_t, stored->type_count);
	for (uint32_t node = 0; node < dump->count; node++)
		if (!places[dump->type_of[node]])
			places[dump->type_of[node]] = own_type(&naming, node) + 1;
	for (uint32_t node = 0; node < dump->count; node++) {
		dump->type_of[node] = places[dump->type_of[node]] - 1;
		struct dump_amount *amount = &dump->types.items[dump->type_of[node]].now;
		amount->count++;
		amount->bytes += dump->size_of[node];
	}
	map_deinit(&naming.namesakes);
}

struct error *heap_dump_build(struct heap_dump *dump, const struct stored_graph *stored)
{
	if (stored->root >= stored->count)
		return error_new("the root is node %d, of %u nodes", (int32_t)stored->root,
				 stored->count);
	*dump = (struct heap_dump){
		.by_braid = stored->by_braid,
		.has_full_names = stored->has_full_names && !stored->plain_names,
		.count = stored->count,
		.root = stored->root,
		.type_of = node_array(stored->count),
		.size_of = node_array(stored->count),
		.first_edge = node_array(stored->count + 1),
	};
	TRY(read_nodes(dump, stored));
	name_types(dump, stored);
	return NULL;
}
