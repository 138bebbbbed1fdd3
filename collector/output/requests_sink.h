// Prints each request, and then the routes of each process, on standard output.
#pragma once

#include "collector/analysis/requests/requests.h"
#include "collector/record/sink.h"

struct requests_sink_options {
	struct event_pairs pairs;
	struct id_list pids; // Only these, if there are any.
	const char *route; // Only these, as for route_matches(), or by their paths; or NULL.
	uint64_t count; // Stop after so many requests; 0 for no limit.
	uint64_t longer_than_ns; // Shorter requests count only in their routes.
	bool json, details;
	bool piped; // The trace is read as it is being recorded.
};

// What the options point to must outlive the sink.
struct sink *requests_sink_create(struct trace *trace, const struct requests_sink_options *options);
