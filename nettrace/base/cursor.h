// Checked reading of untrusted bytes. Failure is sticky: read a group of fields, then check
// `failed` before using any. After a failure `offset` stays on the field that did not fit.
#pragma once

#include <endian.h>
#include <string.h>

#include "nettrace/base/util.h"

// Borrowed bytes. Text in a span has no terminator; print it with "%.*s" and SPAN_ARGS.
struct span {
	const uint8_t *data;
	size_t size;
};

#define SPAN_ARGS(span) (int)(span).size, (span).data ? (const char *)(span).data : ""

static inline struct span span_of(const char *text) // Accepts NULL.
{
	return (struct span){ (const uint8_t *)text, text ? strlen(text) : 0 };
}

static inline bool span_equals(struct span span, const char *text)
{
	return span.size == strlen(text) && (!span.size || !memcmp(span.data, text, span.size));
}

static inline bool span_starts_with(struct span span, const char *start)
{
	size_t size = strlen(start);
	return size && span.size >= size && !memcmp(span.data, start, size);
}

static inline bool span_ends_with(struct span span, const char *ending)
{
	size_t size = strlen(ending);
	return size && span.size >= size && !memcmp(span.data + span.size - size, ending, size);
}

struct cursor {
	const uint8_t *data;
	size_t size, offset;
	bool failed;
};

static inline struct cursor cursor_of(const void *data, size_t size)
{
	return (struct cursor){ .data = data, .size = size };
}

static inline size_t cursor_left(const struct cursor *c)
{
	return c->failed ? 0 : c->size - c->offset;
}

// Steps over `size` bytes and returns them, or NULL if they are not there.
static inline const uint8_t *cursor_take(struct cursor *c, size_t size)
{
	if (unlikely(c->failed || c->size - c->offset < size)) {
		c->failed = true;
		return NULL;
	}
	const uint8_t *bytes = c->data ? c->data + c->offset : NULL;
	c->offset += size;
	return bytes;
}

static inline struct span cursor_span(struct cursor *c, size_t size)
{
	const uint8_t *bytes = cursor_take(c, size);
	return (struct span){ bytes, bytes ? size : 0 };
}

// A cursor over the next `size` bytes; it has failed if they are not there.
static inline struct cursor cursor_sub(struct cursor *c, size_t size)
{
	struct span span = cursor_span(c, size);
	return (struct cursor){ .data = span.data, .size = span.size, .failed = c->failed };
}

static inline void cursor_seek(struct cursor *c, size_t offset)
{
	if (offset > c->size)
		c->failed = true;
	if (!c->failed)
		c->offset = offset;
}

// Copies the next bytes out, or zeros if they are not there.
static inline void cursor_copy(struct cursor *c, void *out, size_t size)
{
	const uint8_t *bytes = cursor_take(c, size);
	if (likely(bytes))
		memcpy(out, bytes, size);
	else
		memset(out, 0, size);
}

static inline uint8_t cursor_u8(struct cursor *c)
{
	const uint8_t *byte = cursor_take(c, 1);
	return byte ? *byte : 0;
}

static inline uint16_t cursor_le16(struct cursor *c)
{
	uint16_t value;
	cursor_copy(c, &value, sizeof(value));
	return le16toh(value);
}

static inline uint32_t cursor_le32(struct cursor *c)
{
	uint32_t value;
	cursor_copy(c, &value, sizeof(value));
	return le32toh(value);
}

static inline uint64_t cursor_le64(struct cursor *c)
{
	uint64_t value;
	cursor_copy(c, &value, sizeof(value));
	return le64toh(value);
}

// Unsigned LEB128.
static inline uint64_t cursor_varuint(struct cursor *c)
{
	uint64_t value = 0;
	size_t at = c->offset;
	for (unsigned shift = 0; likely(!c->failed && at < c->size && shift < 64); shift += 7) {
		uint8_t byte = c->data[at++];
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (likely(byte < 0x80)) {
			c->offset = at;
			return value;
		}
	}
	c->failed = true;
	return 0;
}

// NUL-terminated UTF-16: its bytes without the terminator.
static inline struct span cursor_utf16z(struct cursor *c)
{
	for (size_t at = c->offset; !c->failed && at + 2 <= c->size; at += 2) {
		if (!c->data[at] && !c->data[at + 1]) {
			struct span text = cursor_span(c, at - c->offset);
			c->offset += 2;
			return text;
		}
	}
	c->failed = true;
	return (struct span){ 0 };
}
