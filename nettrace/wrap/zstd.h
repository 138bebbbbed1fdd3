// Zstandard, as frames that can be read alone and the seek table of its seekable format.
#pragma once

#include "nettrace/wrap/byte_stream.h"

struct compressor;

enum compress_until {
	COMPRESS_LATER, // Bytes may be kept back.
	COMPRESS_FLUSH,
	COMPRESS_END_FRAME,
	COMPRESS_END_FILE, // Adds the seek table.
};

struct error *compressor_create(struct compressor **out);
void compressor_destroy(struct compressor *compressor); // Accepts NULL.
struct error *compressor_add(struct compressor *compressor, struct span bytes,
			     enum compress_until until, struct buffer *out);

bool zstd_recognises(struct span start);
// Takes over `lower`, unless it fails.
struct error *zstd_stream_open(struct byte_stream *lower, struct byte_stream **out);
