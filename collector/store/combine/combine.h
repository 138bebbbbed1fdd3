// Several stored traces as one: on one clock, with one space of pids, tids and CPUs.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/sink.h"

#define JOIN_MAX_INPUTS 256

struct join;

struct join_source {
	const char *path;
	// Where its start lies after that of the first source, in place of what the clocks say.
	bool has_offset;
	int64_t offset_ns;
};

struct join_options {
	const char *identity_path;
	bool same_host; // Traces that name no boot are from that of the first trace that does.
};

struct error *join_open(const struct join_source *sources, size_t count,
			const struct join_options *options, struct join **out);
void join_close(struct join *join); // Accepts NULL.
struct trace *join_trace(struct join *join);
// As replay_run. Then it tells the user how each trace was aligned.
struct error *join_run(struct join *join, struct sink *sink);
