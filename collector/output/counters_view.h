// Shows counters as they come: as JSON lines, as lines of text, or as a table that is redrawn.
#pragma once

#include "collector/clr/counters.h"
#include "collector/record/sink.h"

enum counters_style {
	COUNTERS_LINES,
	COUNTERS_JSON,
	COUNTERS_TABLE, // For a terminal.
};

// Writes to standard output. The selection must outlive the sink.
struct sink *counters_view_create(const struct counter_selection *selection,
				  enum counters_style style, uint64_t start_ns);
