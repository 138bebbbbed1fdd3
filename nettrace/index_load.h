// Finds the index of a stored trace. Both leave the stream's position undefined.
#pragma once

#include "nettrace/index.h"
#include "nettrace/wrap/byte_stream.h"

// From the end of a trace that was closed. False if it has none, or the stream cannot seek.
bool nettrace_index_load(struct byte_stream *stream, struct nettrace_index *index);
// By stepping from batch to batch, as far as `until_ticks` or the first damage.
void nettrace_index_rebuild(struct byte_stream *stream, uint64_t until_ticks,
			    struct nettrace_index *index);
