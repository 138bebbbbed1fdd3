#include "tests/unit/v4_stream.h"

#include "nettrace/base/utf.h"

static void begin_object(struct buffer *out, const char *name, uint32_t version)
{
	buffer_puts(out, "\x05\x05\x01");
	buffer_le32(out, version);
	buffer_le32(out, version);
	buffer_le32(out, (uint32_t)strlen(name));
	buffer_printf(out, "%s\x06", name);
}

// Frees the contents.
static void append_block(struct buffer *out, const char *name, struct buffer *contents)
{
	begin_object(out, name, 2);
	buffer_le32(out, (uint32_t)contents->size);
	while (out->size % 4)
		buffer_u8(out, 0);
	buffer_append(out, contents->data, contents->size);
	buffer_u8(out, 6);
	buffer_deinit(contents);
}

static struct buffer begin_rows(void)
{
	struct buffer rows = { 0 };
	buffer_append(&rows, (uint8_t[20]){ 20, 0, 1 }, 20);
	return rows;
}

static void append_text(struct buffer *out, const char *text)
{
	utf8_to_utf16(out, span_of(text));
	buffer_le16(out, 0);
}

static void append_numbers(struct buffer *out, const uint32_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_le32(out, numbers[i]);
}

#define NUMBERS(out, ...) \
	append_numbers(out, (uint32_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((uint32_t[]){ __VA_ARGS__ })))

static void append_metadata(struct buffer *out)
{
	scoped_buffer struct buffer type = { 0 };
	NUMBERS(&type, 1);
	append_text(&type, "Shop");
	NUMBERS(&type, 7);
	append_text(&type, "Order");
	NUMBERS(&type, 0x10, 0, 2, 4, 0); // Keywords, version, level, and no old-style fields.
	NUMBERS(&type, 1);
	buffer_puts(&type, "\x01\x09"); // The opcode.
	NUMBERS(&type, 32);
	buffer_u8(&type, 2);
	NUMBERS(&type, 2, 16);
	append_text(&type, "A");
	NUMBERS(&type, 19, 18, 12);
	append_text(&type, "N");
	NUMBERS(&type, 9);

	struct buffer rows = begin_rows();
	buffer_le16(&rows, 0x80);
	buffer_varuint(&rows, type.size);
	buffer_append(&rows, type.data, type.size);
	append_block(out, "MetadataBlock", &rows);
}

void v4_begin(struct buffer *out)
{
	buffer_puts(out, "Nettrace");
	NUMBERS(out, 20);
	buffer_puts(out, "!FastSerialization.1");
	begin_object(out, "Trace", 4);
	NUMBERS(out, 2024 | 2 << 16, 29 << 16, 12, 500 << 16); // 2024-02-29 12:00:00.500
	NUMBERS(out, 100, 0, V4_TICKS_PER_SECOND, 0, 4, V4_PID, 2, 1000000);
	buffer_u8(out, 6);
	append_metadata(out);
	struct buffer stacks = { 0 };
	NUMBERS(&stacks, 1, 1, 8, 0x10, 0x20);
	append_block(out, "StackBlock", &stacks);
}

void v4_events(struct buffer *out, const struct v4_event *events, size_t count)
{
	struct buffer rows = begin_rows();
	struct v4_event previous = { 0 };
	for (const struct v4_event *event = events; event < events + count; previous = *event++) {
		buffer_u8(&rows, event->sorted ? 0xdf : 0x9f);
		uint64_t fields[] = { 1,
				      (uint32_t)(event->sequence - previous.sequence - 1),
				      event->tid,
				      UINT32_MAX,
				      event->tid,
				      1,
				      event->ticks - previous.ticks };
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			buffer_varuint(&rows, fields[i]);
		buffer_append(&rows, (uint8_t[16]){ event->activity }, 16);
		buffer_u8(&rows, 6);
		buffer_le16(&rows, 0);
		buffer_le32(&rows, event->sequence);
	}
	append_block(out, "EventBlock", &rows);
}

void v4_sequence_point(struct buffer *out, uint64_t ticks, uint64_t tid, uint32_t sequence)
{
	struct buffer point = { 0 };
	buffer_le64(&point, ticks);
	buffer_le32(&point, 1);
	buffer_le64(&point, tid);
	buffer_le32(&point, sequence);
	append_block(out, "SPBlock", &point);
}

void v4_end(struct buffer *out)
{
	buffer_u8(out, 1);
}
