// A source of bytes. Wrappings are streams that read from another one.
#pragma once

#include "nettrace/buffer.h"
#include "nettrace/error.h"

struct stream;

struct stream_ops {
	// Gives at least one byte, or none at the end. After ERROR_DAMAGED reading can go on, with
	// bytes missing; any other error is final.
	struct error *(*read)(struct stream *stream, uint8_t *bytes, size_t size, size_t *got);
	// Optional, as a pair. A size of 0 means that this one cannot seek after all.
	uint64_t (*size)(struct stream *stream);
	bool (*seek)(struct stream *stream, uint64_t offset);
	void (*destroy)(struct stream *stream);
};

#define STREAM_PEEK_SIZE 32

struct stream {
	const struct stream_ops *ops;
	uint8_t peeked[STREAM_PEEK_SIZE];
	size_t peeked_size;
};

void stream_destroy(struct stream *stream); // With those below it. Accepts NULL.
struct error *stream_read(struct stream *stream, uint8_t *bytes, size_t size, size_t *got);
// Gives fewer than `size` only at the end, or with an error.
struct error *stream_read_fully(struct stream *stream, uint8_t *bytes, size_t size, size_t *got);
// The first bytes, which are still to be read.
struct error *stream_peek(struct stream *stream, struct span *start);
uint64_t stream_size(struct stream *stream); // Leaves the position undefined.
bool stream_seek(struct stream *stream, uint64_t offset);
// Replaces the buffer's contents. False unless all of it could be read.
bool stream_read_at(struct stream *stream, uint64_t offset, size_t size, struct buffer *out);

// The parts, one after the other. They must outlive it.
struct error *stream_of_spans(const struct span *parts, size_t count, struct stream **out);
