#include "userevents/tracepoint_format.h"

#include <event-parse.h>

static bool is_number_size(uint32_t size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

static const struct nettrace_field *number_type(uint32_t size, bool is_signed)
{
	static const struct nettrace_field types[][2] = {
		{ { .name = "", .code = NETTRACE_UINT8 }, { .name = "", .code = NETTRACE_INT8 } },
		{ { .name = "", .code = NETTRACE_UINT16 }, { .name = "", .code = NETTRACE_INT16 } },
		{ { .name = "", .code = NETTRACE_UINT32 }, { .name = "", .code = NETTRACE_INT32 } },
		{ { .name = "", .code = NETTRACE_UINT64 }, { .name = "", .code = NETTRACE_INT64 } },
	};
	return &types[__builtin_ctz(size)][is_signed];
}

static struct tracepoint_field place_field(const struct tep_format_field *from)
{
	struct tracepoint_field field = { .offset = (uint32_t)from->offset,
					  .size = (uint32_t)from->size };
	if (strncmp(from->type, "__rel_loc", strlen("__rel_loc")) == 0)
		field.storage = TRACEPOINT_REL_LOC;
	else if (from->flags & TEP_FIELD_IS_DYNAMIC)
		field.storage = TRACEPOINT_DATA_LOC;
	else if (!field.size)
		field.storage = TRACEPOINT_TAIL;
	bool is_array = field.storage != TRACEPOINT_INLINE || from->flags & TEP_FIELD_IS_ARRAY;
	bool is_struct =
		strncmp(from->type, "struct ", 7) == 0 && !(from->flags & TEP_FIELD_IS_POINTER);
	if (!is_array && !is_struct && is_number_size(field.size))
		return field;
	// Structures, and arrays of them, are bytes.
	field.element_size = is_array && is_number_size(from->elementsize) ? from->elementsize : 1;
	field.is_text = is_array && field.element_size == 1 && strstr(from->type, "char") &&
			!strstr(from->type, "unsigned");
	return field;
}

static struct nettrace_field describe_field(const struct tep_format_field *from,
					    const struct tracepoint_field *field)
{
	static const struct nettrace_field text = { .name = "", .code = NETTRACE_UTF8_UNIT };
	bool is_signed = from->flags & TEP_FIELD_IS_SIGNED;
	if (!field->element_size)
		return (struct nettrace_field){ .name = from->name,
						.code = number_type(field->size, is_signed)->code };
	uint32_t size = field->element_size;
	return (struct nettrace_field){
		.name = from->name,
		.code = NETTRACE_ARRAY,
		.child_count = 1,
		.children = field->is_text ? &text : number_type(size, is_signed && size > 1),
	};
}

static struct error *convert(struct tracepoint_format *format, const char *system,
			     const struct tep_event *event)
{
	struct nettrace_field described[TRACEPOINT_MAX_FIELDS];
	struct nettrace_type type = { .provider = system,
				      .name = event->name,
				      .id = (uint32_t)event->id,
				      .fields = described };
	int count = 0;
	for (const struct tep_format_field *from = event->format.fields; from; from = from->next)
		count++;
	// The library may give up in the middle of the fields, and still report success.
	if (count != event->format.nr_fields)
		return error_new("its fields cannot be understood");
	if (count > TRACEPOINT_MAX_FIELDS)
		return error_new("it has more than %d fields", TRACEPOINT_MAX_FIELDS);
	format->fields = calloc((size_t)count + 1, sizeof(*format->fields));
	if (!format->fields)
		return error_no_memory();
	for (const struct tep_format_field *from = event->format.fields; from; from = from->next) {
		format->fields[type.field_count] = place_field(from);
		described[type.field_count] =
			describe_field(from, &format->fields[type.field_count]);
		type.field_count++;
	}
	format->type = nettrace_type_copy(&type);
	return format->type ? NULL : error_no_memory();
}

struct error *tracepoint_format_parse(struct tracepoint_format *format, const char *system,
				      struct span text)
{
	// How to print an event is a C expression, which we neither need nor want to have parsed.
	static const char print_key[] = "\nprint fmt:";
	*format = (struct tracepoint_format){ 0 };
	const uint8_t *print =
		text.size ? memmem(text.data, text.size, print_key, strlen(print_key)) : NULL;
	scoped_buffer struct buffer fields = { 0 };
	buffer_append(&fields, text.data, print ? (size_t)(print - text.data) : text.size);
	buffer_printf(&fields, "%s \"\"\n", print_key);
	struct tep_handle *parser = fields.failed ? NULL : tep_alloc();
	if (!parser)
		return error_no_memory();
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(parser, sizeof(long));
	struct tep_event *event = NULL;
	bool parsed =
		tep_parse_format(parser, &event, buffer_text(&fields), fields.size, "braid") == 0;
	struct error *err = parsed ? convert(format, system, event)
				   : error_new("its format cannot be understood");
	tep_free(parser);
	if (err)
		tracepoint_format_deinit(format);
	return err;
}

void tracepoint_format_deinit(struct tracepoint_format *format)
{
	free(take_ptr(&format->type));
	free(take_ptr(&format->fields));
}

const struct tracepoint_field *tracepoint_format_find(const struct tracepoint_format *format,
						      const char *name)
{
	for (size_t i = 0; i < format->type->field_count; i++)
		if (strcmp(format->type->fields[i].name, name) == 0)
			return &format->fields[i];
	return NULL;
}

struct span tracepoint_field_bytes(const struct tracepoint_field *field, struct span record)
{
	struct cursor c = cursor_of(record.data, record.size);
	cursor_seek(&c, field->offset);
	size_t size = field->storage == TRACEPOINT_TAIL ? cursor_left(&c) : field->size;
	if (field->storage == TRACEPOINT_DATA_LOC || field->storage == TRACEPOINT_REL_LOC) {
		size_t offset = cursor_le16(&c);
		size = cursor_le16(&c);
		cursor_seek(&c, offset + (field->storage == TRACEPOINT_REL_LOC ? c.offset : 0));
	}
	struct span bytes = cursor_span(&c, size);
	if (field->is_text && bytes.size)
		bytes.size = strnlen((const char *)bytes.data, bytes.size);
	return bytes;
}

uint64_t tracepoint_field_number(const struct tracepoint_field *field, struct span record)
{
	struct span bytes = tracepoint_field_bytes(field, record);
	uint64_t number = 0;
	if (bytes.size)
		memcpy(&number, bytes.data, min_u64(bytes.size, sizeof(number)));
	return le64toh(number);
}

bool tracepoint_format_encode(const struct tracepoint_format *format, struct span record,
			      struct buffer *payload)
{
	payload->size = 0;
	for (size_t i = 0; i < format->type->field_count; i++) {
		const struct tracepoint_field *field = &format->fields[i];
		if (field->element_size) {
			struct span bytes = tracepoint_field_bytes(field, record);
			size_t count = bytes.size / field->element_size;
			buffer_le16(payload, (uint16_t)count);
			buffer_append(payload, bytes.data, count * field->element_size);
		} else {
			uint64_t number = htole64(tracepoint_field_number(field, record));
			buffer_append(payload, &number, field->size);
		}
		if (payload->size > TRACEPOINT_MAX_PAYLOAD)
			return false;
	}
	return !payload->failed;
}
