// A finished profile in pprof's format, gzip-compressed. Make it `by_build` to get build ids.
#pragma once

#include "collector/analysis/profile/profile.h"
#include "collector/output/stream.h"

// Every measure, by process, thread and route.
void pprof_write(struct output_stream *stream, const struct profile *profile,
		 const struct trace *trace, uint64_t end_ns);

// What Go calls a measure. Scrapers and their viewers go by these names.
struct pprof_types {
	const char *count; // Or NULL.
	const char *value;
	const char *period, *period_unit;
};

struct pprof_times {
	uint64_t unix_ns;
	uint64_t duration_ns; // 0 marks running totals.
	uint64_t period;
};

struct pprof_owner {
	bool shown; // Else the output has nothing of the process, not even the names of its code.
	struct pod *pod; // Or NULL.
	uint64_t since_unix_ms; // When its running totals began; or 0.
};

struct pprof_scrape {
	unsigned measure;
	const struct pprof_types *types;
	struct pprof_times times;
	const struct pprof_owner *owners; // One for each of the profile's processes.
	const char *comments; // One to a line.
};

// One measure, by pod and process. As in Go, a wait counts only once it has ended.
void pprof_write_scrape(struct output_stream *stream, const struct profile *profile,
			const struct pprof_scrape *scrape);
