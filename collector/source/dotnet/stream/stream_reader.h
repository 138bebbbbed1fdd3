// The thread that reads all streams, a piece of each in turn.
#pragma once

#include "collector/source/dotnet/stream/stream.h"

struct error *stream_reader_create(struct dotnet_source *source, struct stream_reader **out);
// Accepts NULL. All streams must have ended.
void stream_reader_destroy(struct stream_reader *reader);
// Reads the stream until it calls stream_end. Any thread that does not hold the source's lock.
void stream_reader_add(struct stream_reader *reader, struct stream *stream);
