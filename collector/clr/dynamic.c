#include "collector/clr/dynamic.h"

#include <ctype.h>

#include "collector/base/log.h"
#include "collector/base/memory.h"
#include "collector/base/text.h"
#include "collector/base/text_file.h"
#include "collector/clr/events.h"
#include "collector/clr/layouts.h"
#include "collector/record/value.h"
#include "nettrace/base/utf.h"

#define MAX_WORDS 3
#define BLANKS " \t"

static const char always_known[] = "event CommittedUsage 1\n"
				   "TotalCommittedInUse u64\n"
				   "TotalCommittedInGlobalDecommit u64\n"
				   "TotalCommittedInFree u64\n"
				   "TotalCommittedInGlobalFree u64\n"
				   "TotalBookkeepingCommitted u64\n";

struct layout {
	struct nettrace_type type;
	ARRAY(struct nettrace_field) fields;
	uint16_t version;
	size_t size, line;
	bool warned;
};

struct gc_schema {
	ARRAY(struct layout) layouts;
};

void gc_schema_destroy(struct gc_schema *schema)
{
	if (!schema)
		return;
	array_for_each(layout, &schema->layouts) {
		array_deinit_freeing_member(&layout->fields, name);
		free((char *)layout->type.name);
	}
	array_deinit(&schema->layouts);
	free(schema);
}

// 0 unless the code is a number of a fixed size.
static size_t size_of_code(unsigned code)
{
	static const uint8_t zeros[8];
	struct cursor c = cursor_of(zeros, sizeof(zeros));
	struct value value = value_read(&c, code);
	bool fixed = !c.failed && code != NETTRACE_VARUINT &&
		     (value_is_integer(&value) || value_is_real(&value));
	return fixed ? c.offset : 0;
}

static struct error *check_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '_')
			return error_new("'%s' is not a name of letters, digits and '_'", name);
	return NULL;
}

static struct error *add_field(struct layout *layout, const char *name, const char *type)
{
	unsigned code = clr_field_code(span_of(type), sizeof(uint64_t));
	size_t size = size_of_code(code);
	TRY(check_name(name));
	if (!size || strcmp(type, "pointer") == 0 || strcmp(type, "size") == 0)
		return error_new("'%s' is not a type; use u8, u16, u32, u64, i8, i16, i32, i64, "
				 "f32, f64, bool8, bool32 or address",
				 type);
	if (layout->fields.count == GC_SCHEMA_MAX_FIELDS)
		return error_new("an event may have at most %d fields", GC_SCHEMA_MAX_FIELDS);
	array_for_each(field, &layout->fields)
		if (strcmp(field->name, name) == 0)
			return error_new("%s already has a field %s%s", layout->type.name, name,
					 field == layout->fields.items ? ", which is implied" : "");
	*array_add(&layout->fields) =
		(struct nettrace_field){ .name = must_strdup(name), .code = code };
	layout->size += size;
	layout->type.fields = layout->fields.items;
	layout->type.field_count = (uint16_t)layout->fields.count;
	return NULL;
}

static struct error *add_event(struct gc_schema *schema, const char *name, const char *version,
			       size_t line)
{
	uint64_t number;
	TRY(check_name(name));
	TRY(error_wrap(parse_number(version, 0, UINT16_MAX, &number), "the version"));
	if (schema->layouts.count == GC_SCHEMA_MAX_EVENTS)
		return error_new("a schema may have at most %d events", GC_SCHEMA_MAX_EVENTS);
	struct layout *layout = array_add(&schema->layouts);
	layout->type =
		(struct nettrace_type){ .provider = PROVIDER_CLR, .name = must_strdup(name) };
	layout->version = (uint16_t)number;
	layout->line = line;
	return add_field(layout, "Version", "u16");
}

static struct error *parse_line(struct gc_schema *schema, char *line, size_t number)
{
	char *words[MAX_WORDS + 1], *rest;
	size_t count = 0;
	line[strcspn(line, "#")] = 0;
	for (char *word = strtok_r(line, BLANKS, &rest); word && count <= MAX_WORDS;
	     word = strtok_r(NULL, BLANKS, &rest))
		words[count++] = word;
	if (!count)
		return NULL;
	bool is_event = strcmp(words[0], "event") == 0;
	if (is_event && count == 3)
		return add_event(schema, words[1], words[2], number);
	if (is_event || !schema->layouts.count)
		return error_new("expected 'event NAME VERSION'");
	if (count != 2)
		return error_new("expected 'FIELD TYPE' or 'event NAME VERSION'");
	return add_field(&schema->layouts.items[schema->layouts.count - 1], words[0], words[1]);
}

static struct error *parse_lines(struct gc_schema *schema, struct span text)
{
	scoped_free char *copy = must_span_dup(text);
	size_t number = 1;
	for (char *line = copy; *line; number++) {
		char *end = line + strcspn(line, "\r\n");
		char *next = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
		*end = 0;
		struct error *err = parse_line(schema, line, number);
		if (err) {
			err->kind = ERROR_FAILED;
			return error_wrap(err, "line %zu", number);
		}
		line = next;
	}
	if (text.size && memchr(text.data, 0, text.size))
		return error_new("line %zu: a NUL byte; this is not a text file",
				 max_u64(number - 1, 1));
	return NULL;
}

static struct error *check_ambiguity(const struct gc_schema *schema)
{
	array_for_each(layout, &schema->layouts)
		for (const struct layout *earlier = schema->layouts.items; earlier < layout;
		     earlier++)
			if (earlier->version == layout->version && earlier->size == layout->size &&
			    strcmp(earlier->type.name, layout->type.name) == 0)
				return error_new("line %zu: %s has the same version and size as on "
						 "line %zu, so the two cannot be told apart",
						 layout->line, layout->type.name, earlier->line);
	return NULL;
}

struct error *gc_schema_parse(struct span text, struct gc_schema **out)
{
	scoped_gc_schema struct gc_schema *schema = must_new(struct gc_schema);
	TRY(parse_lines(schema, text));
	TRY(check_ambiguity(schema));
	// Last, so that the file's own layout wins.
	TRY(parse_lines(schema, span_of(always_known)));
	*out = take_ptr(&schema);
	return NULL;
}

struct error *gc_schema_load(const char *path, struct gc_schema **out)
{
	if (!path)
		return gc_schema_parse(span_of(""), out);
	scoped_buffer struct buffer text = { 0 };
	TRY(text_file_read("the GC schema ", path, GC_SCHEMA_MAX_SIZE, &text));
	TRY(error_wrap(gc_schema_parse(buffer_span(&text), out), "%s", path));
	if ((*out)->layouts.count == 1)
		log_warning("the GC schema %s describes no event", path);
	return NULL;
}

bool gc_dynamic_split(const struct record *record, struct buffer *name, struct span *data)
{
	if (record_kind(record) != RECORD_CLR || record->schema->type.id != CLR_GC_DYNAMIC)
		return false;
	struct field_reader event = event_fields(record, sizeof(uint64_t)); // It has no pointers.
	name->size = 0;
	utf16_to_utf8(name, field_read(&event, "Name").bytes);
	*data = field_read(&event, "Data").bytes;
	return !event.c.failed;
}

const struct nettrace_type *gc_schema_find(const struct gc_schema *schema, const char *name,
					   struct span data)
{
	struct cursor c = cursor_of(data.data, data.size);
	uint16_t version = cursor_le16(&c);
	struct layout *misfit = NULL;
	array_for_each(layout, &schema->layouts) {
		if (strcmp(layout->type.name, name) != 0)
			continue;
		if (layout->version == version && layout->size == data.size)
			return &layout->type;
		misfit = misfit ?: layout;
	}
	if (misfit && !misfit->warned) {
		misfit->warned = true;
		log_warning("%s events of version %u and %zu bytes do not fit the GC schema, which "
			    "has version %u of %zu bytes; they stay raw",
			    name, version, data.size, misfit->version, misfit->size);
	}
	return NULL;
}
