// Prints each pause, and then a summary of each process, on standard output.
#pragma once

#include "collector/analysis/gc/pauses.h"
#include "collector/record/sink.h"

struct gc_sink_options {
	const struct gc_schema *schema;
	struct id_list pids; // Only these, if there are any.
	uint64_t count; // Stop after so many pauses; 0 for no limit.
	uint64_t longer_than_ns; // Shorter pauses count only in the summary.
	bool json, all_suspensions, lanes, details;
	bool piped; // The trace is read as it is being recorded.
	bool dynamic; // Show dynamic events in text, even without details.
};

// What the options point to must outlive the sink.
struct sink *gc_sink_create(struct trace *trace, const struct gc_sink_options *options);
