#include "nettrace/wrap/byte_stream.h"

void byte_stream_destroy(struct byte_stream *stream)
{
	if (!stream)
		return;
	byte_stream_destroy(stream->lower);
	if (stream->ops->deinit)
		stream->ops->deinit(stream);
	free(stream);
}

struct error *byte_stream_read(struct byte_stream *stream, uint8_t *bytes, size_t size, size_t *got)
{
	*got = min_u64(size, stream->peeked_size);
	if (!*got)
		return stream->ops->read(stream, bytes, size, got);
	memcpy(bytes, stream->peeked, *got);
	stream->peeked_size -= *got;
	memmove(stream->peeked, stream->peeked + *got, stream->peeked_size);
	return NULL;
}

struct error *byte_stream_read_fully(struct byte_stream *stream, uint8_t *bytes, size_t size,
				     size_t *got)
{
	size_t part = 1;
	for (*got = 0; *got < size && part; *got += part)
		TRY(byte_stream_read(stream, bytes + *got, size - *got, &part));
	return NULL;
}

struct error *byte_stream_peek(struct byte_stream *stream, struct span *start)
{
	uint8_t bytes[STREAM_PEEK_SIZE];
	size_t size;
	struct error *err = byte_stream_read_fully(stream, bytes, sizeof(bytes), &size);
	memcpy(stream->peeked, bytes, size);
	stream->peeked_size = size;
	*start = (struct span){ stream->peeked, size };
	return err;
}

uint64_t byte_stream_size(struct byte_stream *stream)
{
	return stream->ops->size ? stream->ops->size(stream) : 0;
}

bool byte_stream_seek(struct byte_stream *stream, uint64_t offset)
{
	if (!stream->ops->seek || !stream->ops->seek(stream, offset))
		return false;
	stream->peeked_size = 0;
	return true;
}

bool byte_stream_read_at(struct byte_stream *stream, uint64_t offset, size_t size,
			 struct buffer *out)
{
	out->size = 0;
	uint8_t *bytes = buffer_reserve(out, size);
	if (!bytes || !byte_stream_seek(stream, offset))
		return false;
	error_free(byte_stream_read_fully(stream, bytes, size, &out->size));
	return out->size == size;
}

struct span_stream {
	struct byte_stream stream;
	const struct span *parts;
	size_t count, part, offset;
};

static struct error *read_spans(struct byte_stream *stream, uint8_t *bytes, size_t size,
				size_t *got)
{
	struct span_stream *spans = CONTAINER_OF(stream, struct span_stream, stream);
	for (; spans->part < spans->count; spans->part++, spans->offset = 0) {
		struct span part = spans->parts[spans->part];
		*got = min_u64(size, part.size - spans->offset);
		if (*got) {
			memcpy(bytes, part.data + spans->offset, *got);
			spans->offset += *got;
			return NULL;
		}
	}
	*got = 0;
	return NULL;
}

static uint64_t size_of_spans(struct byte_stream *stream)
{
	const struct span_stream *spans = CONTAINER_OF(stream, struct span_stream, stream);
	uint64_t size = 0;
	for (size_t i = 0; i < spans->count; i++)
		size += spans->parts[i].size;
	return size;
}

static bool seek_in_spans(struct byte_stream *stream, uint64_t offset)
{
	struct span_stream *spans = CONTAINER_OF(stream, struct span_stream, stream);
	for (spans->part = 0; spans->part < spans->count; spans->part++) {
		if (offset < spans->parts[spans->part].size)
			break;
		offset -= spans->parts[spans->part].size;
	}
	spans->offset = offset;
	return true;
}

struct error *byte_stream_of_spans(const struct span *parts, size_t count, struct byte_stream **out)
{
	static const struct byte_stream_ops ops = { read_spans, size_of_spans, seek_in_spans,
						    NULL };
	struct span_stream *spans = malloc(sizeof(*spans));
	if (!spans)
		return error_no_memory();
	*spans = (struct span_stream){ .stream.ops = &ops, .parts = parts, .count = count };
	*out = &spans->stream;
	return NULL;
}
