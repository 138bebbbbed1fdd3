// Gathers what `braid report` shows: all that the analyses yield, and the losses.
#pragma once

#include "collector/analysis/omissions.h"
#include "collector/analysis/profile/profile.h"
#include "collector/output/episode_list.h"

struct report_options {
	const char *title; // The trace's file.
	struct profile_filter filter;
	size_t top; // Rows in each table; 0 for the usual number, which in JSON is all.
	bool by_total;
	const char *method; // Whose callers and callees to show, or NULL.
	const char *by; // The name of the one measure to show, or NULL.
	bool lanes; // For the page.
	const struct report *baseline; // Finished; or NULL.
};

// Complete once its sink has finished. Destroy it by its sink.
struct report {
	struct sink sink;
	const struct report_options *options;
	struct trace *trace;
	uint64_t from_ns, to_ns; // The part of the trace that it covers, as offsets.
	uint64_t lost;
	bool cut_short; // More is missing than `lost` counts.
	struct omissions omissions;
	bool damaged; // For the caller to set.

	struct sink *analyses;
	struct profile *profile;
	ARRAY(struct episode_list) episodes; // One for each type.
	struct finding_list findings; // The most important first.
};

// Borrows both.
struct report *report_create(struct trace *trace, const struct report_options *options);

const struct profile_process *report_only_process(const struct report *report); // NULL of several.
bool report_shows_measure(const struct report *report, unsigned which);
// Whether a budget left some of its records out.
bool report_thins(const struct report *report, const struct measure *measure);
bool report_has_checked(const struct report *report, const struct finding_type *type);
// "GC pauses, locks"; and "allocation (--profile +allocations)". Either may be empty.
void report_append_checked(struct buffer *out, const struct report *report);
void report_append_unchecked(struct buffer *out, const struct report *report);

// docs/report.md describes these.
void report_print_text(const struct report *report, FILE *out);
void report_print_json(const struct report *report, FILE *out);
