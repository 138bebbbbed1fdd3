#include "collector/clr/widen.h"

#include "collector/base/memory.h"
#include "collector/clr/events.h"

static void widen_fields(struct cursor *c, const struct nettrace_field *fields, size_t count,
			 struct buffer *out);

// Returns the value, which matters if it counts a later array.
static uint64_t widen_value(struct cursor *c, const struct nettrace_field *field,
			    struct buffer *out)
{
	if (field->code == NETTRACE_OBJECT) {
		widen_fields(c, field->children, field->child_count, out);
		return 0;
	}
	size_t start = c->offset;
	struct value value = value_read(c, field->code);
	buffer_append(out, c->data + start, c->offset - start);
	if ((unsigned)field->code == FIELD_ADDRESS32 && !c->failed)
		buffer_le32(out, 0);
	return value.integer;
}

static void widen_fields(struct cursor *c, const struct nettrace_field *fields, size_t count,
			 struct buffer *out)
{
	uint64_t values[FIELDS_MAX_COUNT_INDEX] = { 0 };
	for (size_t i = 0; i < count && cursor_left(c); i++) {
		if ((unsigned)fields[i].code == FIELD_COUNTED_ARRAY) {
			for (uint64_t left = values[fields[i].length]; left && cursor_left(c);
			     left--)
				widen_value(c, fields[i].children, out);
			continue;
		}
		uint64_t value = widen_value(c, &fields[i], out);
		if (i < FIELDS_MAX_COUNT_INDEX)
			values[i] = value;
	}
}

struct span clr_widen_payload(const struct record *record, struct buffer *storage)
{
	const struct nettrace_type *type = event_type_of(record, sizeof(uint32_t));
	// Only our own layouts say which fields are pointers.
	if (type == &record->schema->type || !record->payload.size)
		return record->payload;
	struct cursor c = record_cursor(record);
	storage->size = 0;
	widen_fields(&c, type->fields, type->field_count, storage);
	buffer_append(storage, c.data + c.offset, c.size - c.offset);
	return must_be_whole(storage);
}
