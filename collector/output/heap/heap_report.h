// The report of a heap dump, as text, as JSON and as a page.
#pragma once

#include "collector/analysis/heap/retention/dump_file.h"
#include "collector/analysis/heap/retention/retention.h"
#include "collector/base/json.h"
#include "collector/platform/output/output.h"

struct heap_report {
	const char *title, *baseline_title; // The files.
	const struct retention *retention;
	const struct dump_origin *origin;
	const char *type; // As --type gave it, or NULL.
	size_t top; // Rows in each table; 0 for the usual number, which in JSON is all.
};

// heap_text.c
void heap_report_print_text(const struct heap_report *report, FILE *out);
void heap_report_print_suspects(const struct heap_report *report, FILE *out);

// heap_json.c
void heap_report_print_json(const struct heap_report *report, FILE *out);
void heap_report_put_suspects(const struct heap_report *report, struct json *json); // A member.

// heap_page.c
struct error *heap_report_write_page(const struct heap_report *report, struct output *output);
