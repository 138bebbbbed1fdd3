// Bytes on their way to an output. The first failure is kept, and ends the writing.
#pragma once

#include "collector/base/json.h"
#include "collector/platform/output/output.h"

struct output_stream {
	struct output *output;
	struct buffer pending;
	struct json json; // Into `pending`.
	struct error *error;
};

// Without an output all stays pending, and it must not be finished.
void output_stream_init(struct output_stream *stream, struct output *output);
void output_stream_pass_on(struct output_stream *stream); // Once enough is pending.
struct error *output_stream_finish(struct output_stream *stream);
void output_stream_deinit(struct output_stream *stream);
