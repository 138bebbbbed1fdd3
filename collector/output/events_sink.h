// Prints the records that pass a filter on standard output.
#pragma once

#include "collector/base/memory.h"
#include "collector/output/event_text.h"
#include "collector/record/sink.h"

// A record must match one entry of each list that is not empty.
struct event_filter {
	struct id_list pids, tids;
	ARRAY(const char *) providers; // Shell patterns, in any case.
	ARRAY(const char *) events; // The same, or ids, or what event_name_matches accepts.
	uint64_t from_ns, to_ns; // Offsets; a `to_ns` of 0 is the end.
	uint64_t limit; // Stop after so many; 0 for no limit.
};

struct events_sink {
	struct sink sink;
	struct event_style style;
	const struct event_filter *filter;
	bool json;
	uint64_t printed;
	struct buffer line;
	uint8_t wanted[SCHEMA_MAX_COUNT]; // By schema, once it has been looked at.
};

// The filter must outlive the sink.
struct events_sink *events_sink_create(const struct event_style *style,
				       const struct event_filter *filter, bool json);
