// The options by which `report` and `convert` choose a part of a trace.
#pragma once

#include "collector/cli/command.h"
#include "collector/output/report.h"

#define REPORT_FILTER_HELP                                                                         \
	"      --by cpu|wait|alloc|exceptions|contention|faults|EVENT\n"                           \
	"                            only this measure, or the stacks of the event of that name\n" \
	"      --route GLOB          only what was done for requests of these routes\n"            \
	"      --tid TID             only this thread; may be repeated\n"                          \
	"      --from TIME, --to TIME\n"                                                           \
	"                            only this stretch, counted from the trace's start\n"

// Rows of a table of options, without -p and -n.
#define REPORT_FILTER_OPTIONS(options)                                                        \
	{ "by", .text = &(options)->by, .if_empty = "needs a measure or an event" },          \
		{ "route", .text = &(options)->filter.route, .if_empty = "needs a pattern" }, \
		{ "tid", .ids = &(options)->filter.tids, .min = 1, .max = UINT32_MAX },       \
		{ "from", .ns = &(options)->filter.from_ns },                                 \
	{                                                                                     \
		"to", .ns = &(options)->filter.to_ns,                                         \
		      .if_empty = "must be later than the trace's start"                      \
	}

// Checks them, and takes a --by that is no measure for an event.
struct error *report_filter_finish(struct report_options *options);
