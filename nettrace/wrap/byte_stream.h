// A source of bytes. Wrappings are streams that read from another one.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

struct byte_stream;

struct byte_stream_ops {
	// Gives at least one byte, or none at the end. After ERROR_DAMAGED reading can go on, with
	// bytes missing; any other error is final.
	struct error *(*read)(struct byte_stream *stream, uint8_t *bytes, size_t size, size_t *got);
	// Optional, as a pair. A size of 0 means that this one cannot seek after all.
	uint64_t (*size)(struct byte_stream *stream);
	bool (*seek)(struct byte_stream *stream, uint64_t offset);
	void (*deinit)(struct byte_stream *stream); // Optional.
};

#define STREAM_PEEK_SIZE 32

// The first member of each kind of stream, so that byte_stream_destroy can free the whole.
struct byte_stream {
	const struct byte_stream_ops *ops;
	struct byte_stream *lower; // What a wrapping reads from, and owns.
	uint8_t peeked[STREAM_PEEK_SIZE];
	size_t peeked_size;
};

void byte_stream_destroy(struct byte_stream *stream); // With those below it. Accepts NULL.
struct error *byte_stream_read(struct byte_stream *stream, uint8_t *bytes, size_t size,
			       size_t *got);
// Gives fewer than `size` only at the end, or with an error.
struct error *byte_stream_read_fully(struct byte_stream *stream, uint8_t *bytes, size_t size,
				     size_t *got);
// The first bytes, which are still to be read.
struct error *byte_stream_peek(struct byte_stream *stream, struct span *start);
uint64_t byte_stream_size(struct byte_stream *stream); // Leaves the position undefined.
bool byte_stream_seek(struct byte_stream *stream, uint64_t offset);
// Replaces the buffer's contents. False unless all of it could be read.
bool byte_stream_read_at(struct byte_stream *stream, uint64_t offset, size_t size,
			 struct buffer *out);

// The parts, one after the other. They must outlive it.
struct error *byte_stream_of_spans(const struct span *parts, size_t count,
				   struct byte_stream **out);
