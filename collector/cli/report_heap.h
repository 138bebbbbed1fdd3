// braid report, of a heap dump.
#pragma once

#include "collector/cli/shared/trace_input.h"
#include "collector/output/report.h"

#define REPORT_HEAP_HELP                                                                           \
	"Of a heap dump, from braid or dotnet-gcdump, it says what keeps the memory alive. Then\n" \
	"--html, --json, --baseline and --top apply, --sort total is by retained size, and:\n"     \
	"      --type NAME           who holds the objects of a type; a part of its name will "    \
	"do\n\n"

struct heap_request {
	const struct trace_input *input;
	const struct report_options *options;
	const char *html_path, *baseline_path, *type;
	bool json;
};

// By its first bytes, which it leaves to be read; else by its name. The path may be NULL.
bool is_heap_dump(const char *path);
// Refuses the options that are for traces.
struct error *report_heap(const struct heap_request *request);
