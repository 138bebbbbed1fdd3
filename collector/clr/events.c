#include "collector/clr/events.h"

#include <assert.h>
#include <ctype.h>
#include <pthread.h>

#include "collector/base/memory.h"
#include "collector/clr/layouts.h"
#include "collector/record/builtin.h"
#include "nettrace/base/utf.h"

#define MAX_NAME_SIZE 256

static const struct {
	enum record_kind kind;
	const char *provider;
	const struct clr_layout *layouts;
} providers[] = {
	{ RECORD_CLR, PROVIDER_CLR, clr_runtime_layouts },
	{ RECORD_CLR_RUNDOWN, PROVIDER_CLR_RUNDOWN, clr_rundown_layouts },
	{ RECORD_MANAGED_SAMPLE, PROVIDER_SAMPLE_PROFILER, clr_sample_profiler_layouts },
	{ RECORD_UNIVERSAL_SYSTEM, PROVIDER_UNIVERSAL_SYSTEM, clr_universal_system_layouts },
};

// By provider, by whether pointers have 8 bytes, and by id. Built once, and constant after that.
static const struct nettrace_type *types[ARRAY_SIZE(providers)][2][CLR_LAYOUT_MAX_ID];

unsigned clr_field_code(struct span word, uint32_t pointer_size)
{
	const struct {
		const char *word;
		unsigned code;
	} codes[] = {
		{ "u8", NETTRACE_UINT8 },
		{ "u16", NETTRACE_UINT16 },
		{ "u32", NETTRACE_UINT32 },
		{ "u64", NETTRACE_UINT64 },
		{ "i8", NETTRACE_INT8 },
		{ "i16", NETTRACE_INT16 },
		{ "i32", NETTRACE_INT32 },
		{ "i64", NETTRACE_INT64 },
		{ "f32", NETTRACE_FLOAT },
		{ "f64", NETTRACE_DOUBLE },
		{ "bool8", NETTRACE_BOOL8 },
		{ "bool32", NETTRACE_BOOL32 },
		{ "guid", NETTRACE_GUID },
		{ "string", NETTRACE_UTF16_STRING },
		{ "cstring", FIELD_UTF8_STRING },
		{ "varuint", NETTRACE_VARUINT },
		{ "text", NETTRACE_ARRAY },
		{ "address", FIELD_ADDRESS64 },
		{ "pointer", pointer_size == 4 ? FIELD_ADDRESS32 : FIELD_ADDRESS64 },
		{ "size", pointer_size == 4 ? NETTRACE_UINT32 : NETTRACE_UINT64 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(codes); i++)
		if (span_equals(word, codes[i].word))
			return codes[i].code;
	return 0;
}

static struct span take_until(const char **text, const char *stops)
{
	struct span word = { (const uint8_t *)*text, strcspn(*text, stops) };
	*text += word.size;
	return word;
}

static void parse_object(const char **text, uint32_t pointer_size, struct nettrace_field *object);

static void parse_type(const char **text, uint32_t pointer_size, struct nettrace_field *field)
{
	static const struct nettrace_field character = { .name = "", .code = NETTRACE_UTF8_UNIT };
	if (**text == '{') {
		++*text;
		parse_object(text, pointer_size, field);
		++*text;
		return;
	}
	field->code = clr_field_code(take_until(text, " [}"), pointer_size);
	assert(field->code);
	if (field->code == NETTRACE_ARRAY) {
		field->children = &character;
		field->child_count = 1;
	}
}

static void parse_count(const char **text, const struct nettrace_field *siblings,
			struct nettrace_field *field)
{
	++*text;
	struct span count = take_until(text, "]");
	++*text;
	struct nettrace_field *element = must_new(struct nettrace_field);
	*element = *field;
	element->name = "";
	field->code = (enum nettrace_code)FIELD_COUNTED_ARRAY;
	field->children = element;
	field->child_count = 1;
	while (!span_equals(count, siblings[field->length].name))
		field->length++;
}

static void parse_object(const char **text, uint32_t pointer_size, struct nettrace_field *object)
{
	ARRAY(struct nettrace_field) fields = { 0 };
	while (*(*text += strspn(*text, " ")) && **text != '}') {
		struct nettrace_field *field = array_add(&fields);
		field->name = must_span_dup(take_until(text, ":"));
		++*text;
		parse_type(text, pointer_size, field);
		if (**text == '[')
			parse_count(text, fields.items, field);
	}
	object->code = NETTRACE_OBJECT;
	object->children = fields.items;
	object->child_count = (uint16_t)fields.count;
}

static const struct nettrace_type *build_type(const char *provider, const struct clr_layout *layout,
					      uint32_t pointer_size)
{
	struct nettrace_field object = { 0 };
	const char *text = layout->fields;
	parse_object(&text, pointer_size, &object);
	return must_make(struct nettrace_type, .provider = provider, .name = layout->name,
			 .id = layout->id, .field_count = object.child_count,
			 .fields = object.children);
}

static void build_types(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(providers); i++) {
		for (const struct clr_layout *layout = providers[i].layouts; layout->name;
		     layout++) {
			types[i][0][layout->id] = build_type(providers[i].provider, layout, 4);
			types[i][1][layout->id] = build_type(providers[i].provider, layout, 8);
		}
	}
}

const struct nettrace_type *event_type_of(const struct record *record, uint32_t pointer_size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct schema *schema = record->schema;
	if (record_kinds[schema->kind].builtin)
		return &builtin_schema(schema->kind)->type;
	for (size_t i = 0; i < ARRAY_SIZE(providers); i++) {
		if (providers[i].kind != schema->kind || schema->type.id >= CLR_LAYOUT_MAX_ID)
			continue;
		pthread_once(&once, build_types);
		const struct nettrace_type *type = types[i][pointer_size != 4][schema->type.id];
		// Our own files declare further fields behind the standard ones.
		bool extended = type && schema->kind == RECORD_UNIVERSAL_SYSTEM &&
				schema->type.field_count > type->field_count;
		return type && !extended ? type : &schema->type;
	}
	return &schema->type;
}

bool clr_read_gc_settings(const struct record *record, uint32_t pointer_size,
			  struct runtime_settings *settings)
{
	const uint32_t hard_limit_configured = 0x8;
	if (record_kind(record) != RECORD_CLR_RUNDOWN ||
	    record->schema->type.id != RUNDOWN_GC_SETTINGS)
		return false;
	struct field_reader event = event_fields(record, pointer_size);
	uint64_t limit = field_read(&event, "HardLimit").integer;
	bool configured = field_read(&event, "BitSettings").integer & hard_limit_configured;
	if (event.c.failed)
		return false;
	settings->heap_limit = limit;
	settings->heap_limit_origin = !limit	   ? HEAP_LIMIT_NONE
				      : configured ? HEAP_LIMIT_CONFIGURED
						   : HEAP_LIMIT_OF_CGROUP;
	return true;
}

static void replace_ending(char *name, const char *ending, const char *replacement)
{
	if (span_ends_with(span_of(name), ending))
		memcpy(name + strlen(name) - strlen(ending), replacement, strlen(replacement) + 1);
}

static void normalize(const char *name, char out[MAX_NAME_SIZE])
{
	size_t size = 0;
	for (; *name && size < MAX_NAME_SIZE - 2; name++) {
		if (name[0] == '_' && name[1] == 'V' && isdigit((unsigned char)name[2]) && !name[3])
			break;
		if (*name != '/')
			out[size++] = (char)tolower((unsigned char)*name);
	}
	out[size] = 0;
	replace_ending(out, "begin", "start");
	replace_ending(out, "end", "stop");
}

bool event_name_matches(const char *name, const char *word)
{
	char normal_name[MAX_NAME_SIZE], normal_word[MAX_NAME_SIZE];
	normalize(name, normal_name);
	normalize(word, normal_word);
	return strcmp(normal_name, normal_word) == 0;
}

const char *event_read_name(struct field_reader *event, const char *field, struct buffer *out)
{
	struct span name = field_read(event, field).bytes;
	name.size = min_u64(name.size, 2 * KIB);
	utf16_to_utf8(out, name);
	return out->size ? buffer_text(out) : "[unknown]";
}

uint64_t clr_suspension_reason(const struct record *record, uint32_t pointer_size)
{
	struct field_reader event = event_fields(record, pointer_size);
	return field_read(&event, "Reason").integer;
}

struct contention_start contention_start_read(const struct trace *trace,
					      const struct record *record)
{
	struct field_reader event = event_fields(record, trace->pointer_size);
	uint64_t address = field_read(&event, "LockID").integer;
	uint32_t owner = (uint32_t)field_read(&event, "LockOwnerThreadID").integer;
	// From .NET 11 on the owner is a managed id, which nothing relates to a thread.
	if (!owner ||
	    strtoul(model_process(trace->model, record->pid)->runtime_version, NULL, 10) >= 11)
		return (struct contention_start){ address, 0 };
	return (struct contention_start){ address,
					  model_translate_tid(trace->model, record->pid, owner)
						  ?: owner };
}
