// Gathers what `braid report` shows: a profile, the GC pauses and the losses.
#pragma once

#include "collector/analysis/pauses.h"
#include "collector/analysis/profile.h"

struct report_options {
	const char *title; // The trace's file.
	struct profile_filter filter;
	size_t top; // Rows in each table.
	bool by_total;
	const char *method; // Whose callers and callees to show, or NULL.
	bool lanes; // For the page.
};

// Every pause has one of these.
struct pause_point {
	uint64_t offset_ns, duration_ns, heap_after; // The heap is 0 if unknown.
	uint64_t causes_ns[CAUSE_COUNT];
	uint32_t process, gc, heap_count;
	uint8_t generation, kind, verdict;
};

// Only the longest have one of these: REPORT_MAX_DETAILS, or fewer if their lanes are large.
struct pause_detail {
	uint64_t duration_ns;
	size_t point, size;
	char *sentence, *json;
	char *lanes_json; // Or NULL.
};

#define REPORT_MAX_DETAILS 1000

struct paused_process {
	uint32_t pid;
	char *name;
	ARRAY(char *) advice;
};

// Complete once its sink has finished.
struct report {
	struct sink sink;
	const struct report_options *options;
	struct trace *trace;
	struct profile *profile;
	uint64_t from_ns, to_ns; // The part of the trace that it covers, as offsets.
	uint64_t lost;
	bool damaged; // For the caller to set.

	ARRAY(struct paused_process) paused;
	ARRAY(struct pause_point) points;
	ARRAY(struct pause_detail) details; // Longest first.
	uint64_t paused_ns;

	struct pauses *pauses;
	struct map paused_by_serial;
	size_t details_size;
};

// Borrows both.
struct report *report_create(struct trace *trace, const struct report_options *options);
void report_destroy(struct report *report); // Accepts NULL.

// docs/report.md describes these.
void report_print_text(const struct report *report, FILE *out);
void report_print_json(const struct report *report, FILE *out);
