#include "nettrace/base/buffer.h"

#include <stdarg.h>

void buffer_deinit(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

uint8_t *buffer_grow(struct buffer *buffer, size_t extra)
{
	if (buffer->failed || extra > SIZE_MAX / 4 - buffer->size) {
		buffer->failed = true;
		return NULL;
	}
	size_t capacity = max_u64(buffer->size + extra + 1, max_u64(buffer->capacity * 2, 64));
	uint8_t *data = realloc(buffer->data, capacity);
	if (!data) {
		buffer->failed = true;
		return NULL;
	}
	buffer->data = data;
	buffer->capacity = capacity;
	return data + buffer->size;
}

void buffer_puts(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t room = 128;;) {
		char *end = (char *)buffer_reserve(buffer, room);
		if (!end)
			return;
		va_list arguments;
		va_start(arguments, format);
		int length = vsnprintf(end, room, format, arguments);
		va_end(arguments);
		if (length < 0) {
			buffer->failed = true;
			return;
		}
		if ((size_t)length < room) {
			buffer->size += (size_t)length;
			return;
		}
		room = (size_t)length + 1;
	}
}

const char *buffer_text(struct buffer *buffer)
{
	uint8_t *end = buffer_reserve(buffer, 0);
	if (!end || buffer->failed)
		return "";
	*end = 0;
	return (const char *)buffer->data;
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
	buffer->size -= size;
	if (size && buffer->size)
		memmove(buffer->data, buffer->data + size, buffer->size);
}
