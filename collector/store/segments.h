// Makes an ordinary trace of segments that were kept in memory.
#pragma once

#include "collector/store/nettrace_sink.h"

// The segments come from one sink, oldest first, and the new trace starts with the first. Finishes
// the output. Any thread: of the trace they came from, only what never changes is read.
struct error *segments_save(const struct trace *origin, const struct nettrace_segment *segments,
			    size_t count, struct output *output,
			    const struct nettrace_sink_options *options);
// Feeds the records of such segments to a sink that needs no model.
struct error *segments_read(const struct trace *origin, const struct nettrace_segment *segments,
			    size_t count, struct sink *sink);
