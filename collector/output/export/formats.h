// What the formats share.
#pragma once

#include "collector/analysis/profile/profile.h"
#include "collector/output/export/export.h"

// Bytes on their way to an output. The first failure is kept, and ends the writing.
struct export_stream {
	struct output *output;
	struct buffer pending;
	struct error *error;
};

void export_stream_pass_on(struct export_stream *stream); // Once enough is pending.
struct error *export_stream_finish(struct export_stream *stream);
void export_stream_deinit(struct export_stream *stream);

void folded_write(struct export_stream *stream, const struct profile *profile, bool off_cpu);
void speedscope_write(struct export_stream *stream, const struct profile *profile);
void pprof_write(struct export_stream *stream, const struct profile *profile,
		 const struct trace *trace, uint64_t end_ns);
struct exporter *timeline_create(struct trace *trace, struct output *output);

// "module!name", as PerfView writes frames; a name that starts with its module stays as it is.
void export_append_frame(struct buffer *out, const struct profile_frame *frame);
