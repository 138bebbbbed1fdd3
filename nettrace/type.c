#include "nettrace/type.h"

#include <string.h>

// A copy is laid out as the type, then its arrays, then its strings.
struct copy_space {
	size_t array_size, text_size;
	char *arrays, *text;
};

static void measure_fields(struct copy_space *space, const struct nettrace_field *fields,
			   size_t count)
{
	space->array_size += count * sizeof(*fields);
	for (size_t i = 0; i < count; i++) {
		space->text_size += strlen(fields[i].name) + 1;
		measure_fields(space, fields[i].children, fields[i].child_count);
	}
}

static const char *copy_text(struct copy_space *space, const char *text)
{
	char *copy = space->text;
	space->text = stpcpy(copy, text) + 1;
	return copy;
}

static void *take_array(struct copy_space *space, size_t size)
{
	void *array = space->arrays;
	space->arrays += size;
	return array;
}

static const struct nettrace_field *copy_fields(struct copy_space *space,
						const struct nettrace_field *fields, size_t count)
{
	struct nettrace_field *copies = take_array(space, count * sizeof(*copies));
	for (size_t i = 0; i < count; i++) {
		copies[i] = fields[i];
		copies[i].name = copy_text(space, fields[i].name);
		copies[i].children = copy_fields(space, fields[i].children, fields[i].child_count);
	}
	return copies;
}

struct nettrace_type *nettrace_type_copy(const struct nettrace_type *type)
{
	struct copy_space space = {
		.array_size = type->pair_count * sizeof(*type->pairs),
		.text_size = strlen(type->provider) + strlen(type->name) + 2,
	};
	measure_fields(&space, type->fields, type->field_count);
	for (size_t i = 0; i < type->pair_count; i++)
		space.text_size += strlen(type->pairs[i].key) + strlen(type->pairs[i].value) + 2;

	struct nettrace_type *copy = malloc(sizeof(*copy) + space.array_size + space.text_size);
	if (!copy)
		return NULL;
	space.arrays = (char *)(copy + 1);
	space.text = space.arrays + space.array_size;
	*copy = *type;
	copy->provider = copy_text(&space, type->provider);
	copy->name = copy_text(&space, type->name);
	copy->fields = copy_fields(&space, type->fields, type->field_count);
	struct nettrace_pair *pairs = take_array(&space, type->pair_count * sizeof(*pairs));
	for (size_t i = 0; i < type->pair_count; i++) {
		pairs[i].key = copy_text(&space, type->pairs[i].key);
		pairs[i].value = copy_text(&space, type->pairs[i].value);
	}
	copy->pairs = pairs;
	return copy;
}

static bool fields_equal(const struct nettrace_field *a, const struct nettrace_field *b,
			 size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (a[i].code != b[i].code || a[i].length != b[i].length ||
		    a[i].child_count != b[i].child_count || strcmp(a[i].name, b[i].name) != 0 ||
		    !fields_equal(a[i].children, b[i].children, a[i].child_count))
			return false;
	}
	return true;
}

bool nettrace_type_equals(const struct nettrace_type *a, const struct nettrace_type *b)
{
	if (a->id != b->id || a->version != b->version || a->level != b->level ||
	    a->opcode != b->opcode || a->keywords != b->keywords ||
	    a->field_count != b->field_count || a->pair_count != b->pair_count ||
	    strcmp(a->provider, b->provider) != 0 || strcmp(a->name, b->name) != 0)
		return false;
	for (size_t i = 0; i < a->pair_count; i++) {
		if (strcmp(a->pairs[i].key, b->pairs[i].key) != 0 ||
		    strcmp(a->pairs[i].value, b->pairs[i].value) != 0)
			return false;
	}
	return fields_equal(a->fields, b->fields, a->field_count);
}

const char *nettrace_pairs_find(const struct nettrace_pair *pairs, size_t count, const char *key)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(pairs[i].key, key) == 0)
			return pairs[i].value;
	return NULL;
}
