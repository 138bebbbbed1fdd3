// Several stored traces as one: on one clock, with one space of pids, tids and CPUs.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/sink.h"

#define COMBINE_MAX_INPUTS 256

struct combine;

struct combine_source {
	const char *path;
	// Where its start lies after that of the first source, in place of what the clocks say.
	bool has_offset;
	int64_t offset_ns;
};

struct combine_options {
	const char *identity_path;
	bool same_host; // Traces that name no boot are from that of the first trace that does.
};

struct error *combine_open(const struct combine_source *sources, size_t count,
			   const struct combine_options *options, struct combine **out);
void combine_close(struct combine *combine); // Accepts NULL.
struct trace *combine_trace(struct combine *combine);
// As replay_run. Then it tells the user how each trace was aligned.
struct error *combine_run(struct combine *combine, struct sink *sink);
