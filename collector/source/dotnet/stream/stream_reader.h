// The thread that reads all streams, a piece of each in turn.
#pragma once

#include "collector/source/dotnet/stream/stream.h"

struct error *stream_pump_create(struct dotnet_source *source, struct stream_pump **out);
void stream_pump_destroy(struct stream_pump *pump); // Accepts NULL. All streams must have ended.
// Reads the stream until it calls stream_end. Any thread that does not hold the source's lock.
void stream_pump_add(struct stream_pump *pump, struct stream *stream);
