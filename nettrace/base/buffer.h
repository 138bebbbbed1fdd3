// A growing run of bytes; all zeros is an empty one. Running out of memory is sticky: append a
// group of things, then check `failed`.
#pragma once

#include "nettrace/base/cursor.h"

#define VARUINT_MAX_SIZE 10

struct buffer {
	uint8_t *data;
	size_t size, capacity;
	bool failed;
};

void buffer_deinit(struct buffer *buffer); // Leaves it empty and usable.
#define scoped_buffer scoped(buffer_deinit)

uint8_t *buffer_grow(struct buffer *buffer, size_t extra); // The slow half of buffer_reserve.

// Room for `extra` bytes at the end, not yet counted in `size`; NULL on failure.
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t extra)
{
	if (likely(buffer->capacity - buffer->size > extra))
		return buffer->data + buffer->size;
	return buffer_grow(buffer, extra);
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	uint8_t *end = buffer_reserve(buffer, size);
	if (likely(end && size)) {
		memcpy(end, bytes, size);
		buffer->size += size;
	}
}

static inline void buffer_u8(struct buffer *buffer, uint8_t value)
{
	buffer_append(buffer, &value, sizeof(value));
}

static inline void buffer_le16(struct buffer *buffer, uint16_t value)
{
	value = htole16(value);
	buffer_append(buffer, &value, sizeof(value));
}

static inline void buffer_le32(struct buffer *buffer, uint32_t value)
{
	value = htole32(value);
	buffer_append(buffer, &value, sizeof(value));
}

static inline void buffer_le64(struct buffer *buffer, uint64_t value)
{
	value = htole64(value);
	buffer_append(buffer, &value, sizeof(value));
}

// Writes unsigned LEB128 to VARUINT_MAX_SIZE bytes of room, and returns its end.
static inline uint8_t *put_varuint(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)value | 0x80;
	*out++ = (uint8_t)value;
	return out;
}

static inline void buffer_varuint(struct buffer *buffer, uint64_t value)
{
	uint8_t *end = buffer_reserve(buffer, VARUINT_MAX_SIZE);
	if (likely(end))
		buffer->size += (size_t)(put_varuint(end, value) - end);
}

static inline struct span buffer_span(const struct buffer *buffer)
{
	return (struct span){ buffer->data, buffer->size };
}

void buffer_puts(struct buffer *buffer, const char *text);
PRINTF_LIKE(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
// The contents as a C string, borrowed until the next change; "" after a failure.
const char *buffer_text(struct buffer *buffer);
void buffer_drop_front(struct buffer *buffer, size_t size);
