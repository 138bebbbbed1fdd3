// Gathers what `braid report` shows: a profile, the GC pauses and the losses.
#pragma once

#include "collector/analysis/gc/pauses.h"
#include "collector/analysis/profile/profile.h"

struct report_options {
	const char *title; // The trace's file.
	struct profile_filter filter;
	size_t top; // Rows in each table.
	bool by_total;
	const char *method; // Whose callers and callees to show, or NULL.
	bool lanes; // For the page.
};

// Of up to REPORT_MAX_POINTS pauses each has one of these; of more, the longest of every few.
struct pause_point {
	uint64_t number; // Among all pauses, from 0.
	uint64_t offset_ns, duration_ns, heap_after; // The heap is 0 if unknown.
	uint64_t causes_ns[CAUSE_COUNT];
	uint32_t process, gc, heap_count;
	uint8_t generation, kind, verdict;
};

// Only the longest have one of these: REPORT_MAX_DETAILS, or fewer if their lanes are large.
struct pause_detail {
	struct pause_point point;
	size_t size;
	char *sentence, *json;
	char *lanes_json; // Or NULL.
};

#define REPORT_MAX_POINTS 50000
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
	uint64_t pause_count, paused_ns;

	struct pauses *pauses;
	struct map paused_by_serial;
	size_t details_size;
	uint64_t detail_from_ns; // A shorter pause is known not to be among the longest.
	uint64_t pauses_per_point;
};

// Borrows both.
struct report *report_create(struct trace *trace, const struct report_options *options);
void report_destroy(struct report *report); // Accepts NULL.

// docs/report.md describes these.
void report_print_text(const struct report *report, FILE *out);
void report_print_json(const struct report *report, FILE *out);
