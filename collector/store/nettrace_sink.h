// Writes records as NetTrace version 6. Each segment declares, from the model, whatever its
// records use, so the same sink serves recording, slicing, merging and repair.
#pragma once

#include "collector/model/trace.h"
#include "collector/platform/output/output.h"
#include "collector/record/sink.h"
#include "nettrace/writer.h"

struct nettrace_sink_options {
	bool compress;
	const char *const *recipients; // age public keys; with any, the output is encrypted.
	size_t recipient_count;
	// A segment ends after this long, or sooner when it is large. 0 chooses 10 s.
	uint64_t segment_ns;
};

// Sets `compress` from the path's ending, .zst or .zst.age, and checks the recipients: that they
// are keys, that a name ending in .age has some, and that another name has none. "-" may have
// either. Fails with ERROR_USAGE. Call it before anything starts.
struct error *nettrace_sink_choose_wrapping(const char *path,
					    struct nettrace_sink_options *options);
struct error *nettrace_sink_check_recipient(const char *recipient);

// The trace and the output must outlive the sink. For a live trace this commits the output, and
// `advance` keeps it flushed. `finish` finishes the output.
struct error *nettrace_sink_create(struct trace *trace, struct output *output,
				   const struct nettrace_sink_options *options, struct sink **out);
// Bytes handed on so far, after wrapping; of a segmented sink, also those of its open segment.
uint64_t nettrace_sink_size(const struct sink *sink);
uint64_t nettrace_sink_event_count(const struct sink *sink); // With its own declarations.
// How much of a live trace is sure to be readable from the output, also after that has failed.
struct nettrace_extent nettrace_sink_written(struct sink *sink);

// A part of a trace that needs no other. collector/store/segments.h makes files of them.
struct nettrace_segment {
	uint64_t start_ns, end_ns; // Of its first and last record.
	struct span bytes;
};

// Called on the sink's thread. The bytes are borrowed for the length of the call.
typedef void nettrace_segment_handler(void *context, const struct nettrace_segment *segment);

// A sink that hands over whole segments instead of writing a file. A segment ends after
// `segment_ns`, or at about `segment_size` bytes; 0 chooses.
struct error *nettrace_sink_create_segmented(struct trace *trace, uint64_t segment_ns,
					     size_t segment_size, nettrace_segment_handler *handler,
					     void *context, struct sink **out);
// Changes those two bounds, which must be above 0. On the sink's thread.
void nettrace_sink_limit_segments(struct sink *sink, uint64_t segment_ns, size_t segment_size);
// Ends the current segment now, unless it is empty. On the sink's thread.
struct error *nettrace_sink_cut(struct sink *sink);
