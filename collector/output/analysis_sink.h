// A sink that runs one analysis, and prints on standard output what a view makes of its episodes.
// The view embeds it.
#pragma once

#include "collector/analysis/analysis.h"

struct analysis_sink;

struct analysis_view {
	// Optional. Gets each record before the analysis does.
	void (*see)(struct analysis_sink *sink, const struct record *record);
	void (*conclude)(struct analysis_sink *sink); // Once all is printed: says what was lacking.
	void (*destroy)(struct analysis_sink *sink); // Frees the view, and so the sink.
};

struct analysis_sink {
	struct sink sink, *analysis;
	const struct analysis_view *view;
	const struct episode_type *episodes;
	struct buffer out; // What the view is about to print.
	struct error *err;
	uint64_t lost;
	bool json;
};

// The context has an `only` that yields episodes.
struct sink *analysis_sink_init(struct analysis_sink *sink, const struct analysis_view *view,
				const struct analysis_context *context, bool json);
void analysis_sink_print(struct analysis_sink *sink); // Empties `out`. In JSON, that is one line.
