// A file or a pipe as a stream.
#pragma once

#include "nettrace/wrap/byte_stream.h"

// "-" is standard input. What a pipe gives is remembered at first, for file_stream_spool.
struct error *file_stream_open(const char *path, struct byte_stream **out);
void file_stream_stop_remembering(struct byte_stream *stream);
// Turns a pipe into a file, by copying all of it to a nameless one in $TMPDIR.
struct error *file_stream_spool(struct byte_stream *stream);
// Another stream of the same file, at its start. *out is NULL for a pipe.
struct error *file_stream_reopen(struct byte_stream *stream, struct byte_stream **out);
uint64_t file_stream_position(const struct byte_stream *stream);
