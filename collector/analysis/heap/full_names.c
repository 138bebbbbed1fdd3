#include "collector/analysis/heap/full_names.h"

#include <ctype.h>
#include <xxhash.h>

#include "collector/analysis/heap/static_owners.h"
#include "collector/base/clock.h"
#include "collector/symbols/managed/ecma_names.h"
#include "collector/symbols/managed/pe.h"

#define MAX_PART_SIZE (32 * MIB) // Of a table, or of the names.
#define MAX_DECLARED 4000000
#define MAX_ARRAY_DEPTH 32
#define FIELD_IS_STATIC 0x10
#define FIELD_HAS_NO_OBJECT 0x140 // A constant, or data in the image.

struct assembly {
	int fd;
	struct ecma ecma;
};

static void assembly_close(struct assembly *assembly)
{
	close_fd(&assembly->fd);
}

// The file may have been replaced since it was loaded.
static bool assembly_open(struct assembly *assembly, const struct heap_module *module,
			  const struct assembly_opener *opener)
{
	if (clock_now_ns() > opener->deadline_ns)
		return false;
	assembly->fd = opener->open(opener->context, module->path);
	uint8_t id[PE_PDB_ID_SIZE];
	struct pe pe;
	if (assembly->fd < 0 || !pe_open(&pe, file_part_of(&assembly->fd)))
		return false;
	static const uint8_t no_id[PE_PDB_ID_SIZE];
	if (memcmp(module->pdb_id, no_id, sizeof(id)) != 0 &&
	    (!pe_pdb_id(&pe, id) || memcmp(module->pdb_id, id, sizeof(id)) != 0))
		return false;
	return ecma_open(&assembly->ecma, pe_metadata(&pe, pe.cli));
}

// As "Ns.Outer+Inner", without the "`1" of generic classes; or NULL.
static char *definition_name(const struct ecma *ecma, uint32_t row)
{
	scoped_buffer struct buffer text = { 0 };
	if (!ecma_append_type(ecma, ECMA_ENCODE_TYPE_DEF(row), &text))
		return NULL;
	char *name = must_span_dup(must_be_whole(&text)), *out = name;
	for (const char *in = name; *in;)
		if (*in == '`' && isdigit((unsigned char)in[1]))
			in += 1 + strspn(in + 1, "0123456789");
		else
			*out++ = *in++;
	*out = '\0';
	return name;
}

// An array is named after its innermost element.
static const struct heap_type *defining_type(const struct heap_types *types,
					     const struct heap_type *type)
{
	for (int depth = 0; type && type->element_id && depth < MAX_ARRAY_DEPTH; depth++) {
		uint64_t place = MAP_NUMBER(map_get(&types->indexes, type->element_id));
		type = place ? &types->list.items[place - 1] : NULL;
	}
	return type;
}

static void name_nested_type(const struct ecma *ecma, struct heap_type *type, uint32_t row)
{
	scoped_free char *name = definition_name(ecma, row);
	const char *own = name ? strrchr(name, '+') : NULL;
	size_t size = own ? strlen(++own) : 0;
	if (size && !strncmp(type->name, own, size) && strchr("<[", type->name[size]))
		type->full_name = must_format("%s%s", name, type->name + size);
}

static uint64_t hash_of(struct span name)
{
	return XXH3_64bits(name.data, name.size);
}

// A type or a static field, and the row that may tell more of it.
struct question {
	uint32_t module, row, subject;
};

struct questions {
	struct question *items;
	size_t count, capacity;
};

ORDER(by_row, struct question, COMPARE(a->module, b->module) ?: COMPARE(a->row, b->row));

struct search {
	struct heap_walk *walk;
	const struct assembly_opener *opener;
	struct map told; // The hashes of the static fields' names.
	struct declared_fields declared;
};

// A type's fields run up to the next type's first.
static bool list_static_fields(struct search *search, const struct ecma *ecma, uint64_t module)
{
	scoped_buffer struct buffer type_bytes = { 0 }, field_bytes = { 0 }, name_bytes = { 0 };
	struct cursor types = ecma_load_table(ecma, ECMA_TYPE_DEF, MAX_PART_SIZE, &type_bytes);
	struct cursor fields = ecma_load_table(ecma, ECMA_FIELD, MAX_PART_SIZE, &field_bytes);
	struct cursor names = file_part_load(ecma->strings, MAX_PART_SIZE, &name_bytes);
	if (!ecma->layout[ECMA_FIELD].row_count)
		return true;
	struct ecma_row next_type = { 0 }, field;
	bool has_next = ecma_take_row(ecma, ECMA_TYPE_DEF, &types, &next_type);
	for (uint32_t row = 1, owner = 0; has_next || owner; row++) {
		if (!cursor_left(&fields))
			return !fields.failed;
		for (; has_next && next_type.columns[ECMA_TYPE_DEF_FIELDS] <= row; owner++)
			has_next = ecma_take_row(ecma, ECMA_TYPE_DEF, &types, &next_type);
		ecma_take_row(ecma, ECMA_FIELD, &fields, &field);
		uint32_t flags = field.columns[ECMA_FIELD_FLAGS];
		if ((flags & (FIELD_IS_STATIC | FIELD_HAS_NO_OBJECT)) != FIELD_IS_STATIC)
			continue;
		cursor_seek(&names, field.columns[ECMA_FIELD_NAME]);
		if (!owner || !cursor_left(&names) || search->declared.count > MAX_DECLARED)
			break;
		const uint8_t *name = names.data + names.offset;
		size_t size =
			strnlen((const char *)name, min_u64(cursor_left(&names), FILE_STRING_MAX));
		uint64_t hash = hash_of((struct span){ name, size });
		if (map_get(&search->told, hash))
			*array_add(&search->declared) =
				(struct declared_field){ hash, module << 32 | owner };
	}
	return false;
}

// An assembly that is loaded several times has the same classes each time.
static uint32_t first_load(struct map *loads, const struct heap_types *types, uint32_t index)
{
	const struct heap_module *module = &types->modules.items[index];
	uint64_t key = hash_of(span_of(module->path)) ^
		       hash_of((struct span){ module->pdb_id, sizeof(module->pdb_id) });
	return MAP_NUMBER(map_get(loads, key) ?: must_put(loads, key, MAP_VALUE(index + 1))) - 1;
}

static void ask_of_statics(struct search *search, struct questions *questions)
{
	const struct heap_walk *walk = search->walk;
	size_t count = walk->statics.count;
	scoped_free uint64_t *names = must_new_array(uint64_t, count);
	scoped_free uint64_t *owners = must_new_array(uint64_t, count);
	for (size_t i = 0; i < count; i++) {
		names[i] = hash_of(span_of(walk->statics.items[i].field));
		must_put(&search->told, names[i], MAP_VALUE(true));
	}
	scoped(map_deinit) struct map loads = { 0 };
	for (uint32_t i = 0; i < walk->types.modules.count; i++) {
		scoped(assembly_close) struct assembly assembly = { .fd = -1 };
		if (!assembly_open(&assembly, &walk->types.modules.items[i], search->opener) ||
		    !list_static_fields(search, &assembly.ecma,
					first_load(&loads, &walk->types, i)))
			array_add(&search->declared)->owner = NO_OWNER;
	}
	static_owners_match(&search->declared, names, count, owners);
	for (size_t i = 0; i < count; i++)
		if (owners[i] != NO_OWNER)
			*array_add(questions) = (struct question){ owners[i] >> 32, owners[i], i };
}

static void ask_of_types(struct search *search, struct questions *questions)
{
	const struct heap_types *types = &search->walk->types;
	for (size_t i = 0; i < types->list.count; i++) {
		const struct heap_type *type = &types->list.items[i];
		const struct heap_type *defining = defining_type(types, type);
		if (!type->count || !defining || type->name[strcspn(type->name, ".<")] == '.')
			continue;
		uint64_t module = MAP_NUMBER(map_get(&types->module_indexes, defining->module_id));
		if (module && defining->token >> 24 == ECMA_TYPE_DEF)
			*array_add(questions) =
				(struct question){ module - 1, defining->token & 0xffffff, i };
	}
}

static void answer(struct search *search, struct questions *questions, bool of_types)
{
	struct heap_walk *walk = search->walk;
	scoped(assembly_close) struct assembly assembly = { .fd = -1 };
	bool is_open = false;
	array_sort(questions, by_row);
	array_for_each(question, questions) {
		if (question == questions->items || question->module != question[-1].module) {
			assembly_close(&assembly);
			is_open = assembly_open(&assembly,
						&walk->types.modules.items[question->module],
						search->opener);
		}
		if (!is_open || clock_now_ns() > search->opener->deadline_ns)
			continue;
		if (of_types)
			name_nested_type(&assembly.ecma, &walk->types.list.items[question->subject],
					 question->row);
		else
			walk->statics.items[question->subject].owner =
				definition_name(&assembly.ecma, question->row);
	}
	array_deinit(questions);
}

struct namesake {
	struct heap_type *type;
	const char *module;
};

ORDER(by_name, struct namesake,
      strcmp(a->type->name, b->type->name) ?: strcmp(a->module, b->module));
ORDER(by_token, struct namesake, by_name(a, b) ?: COMPARE(a->type->token, b->type->token));

static void number_namesakes(struct heap_types *types)
{
	ARRAY(struct namesake) all = { 0 };
	array_for_each(type, &types->list)
		if (type->count && !type->full_name && !type->element_id)
			*array_add(&all) =
				(struct namesake){ type, heap_types_module(types, type) ?: "" };
	array_sort(&all, by_token);
	for (size_t i = 1, number = 1; i < all.count; i++) {
		const struct namesake *own = &all.items[i];
		number = by_name(own, own - 1) ? 1 : number + (by_token(own, own - 1) != 0);
		if (number > 1)
			own->type->full_name = must_format("%s #%zu", own->type->name, number);
	}
	array_deinit(&all);
}

void heap_walk_find_full_names(struct heap_walk *walk, const struct assembly_opener *opener)
{
	struct search search = { .walk = walk, .opener = opener };
	struct questions questions = { 0 };
	ask_of_types(&search, &questions);
	answer(&search, &questions, true);
	ask_of_statics(&search, &questions);
	answer(&search, &questions, false);
	number_namesakes(&walk->types);
	map_deinit(&search.told);
	array_deinit(&search.declared);
}
