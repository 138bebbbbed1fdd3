// Lines on standard output, for sinks that print as they go.
#pragma once

#include "collector/record/sink.h"
#include "nettrace/base/buffer.h"

// Both set the sink's `done` once the reader has closed the pipe, which is no error.
struct error *printer_write(struct sink *sink, struct buffer *text); // Empties the buffer.
struct error *printer_flush(struct sink *sink);
