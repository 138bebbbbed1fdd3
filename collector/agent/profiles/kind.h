// The profiles that the agent serves.
#pragma once

#include "collector/output/export/pprof.h"
#include "collector/record/config.h"

enum scrape_kind {
	SCRAPE_CPU,
	SCRAPE_ALLOCATIONS,
	SCRAPE_CONTENTION,
	SCRAPE_KIND_COUNT,
};

struct scrape_properties {
	const char *measure;
	const char *subject; // In messages.
	struct pprof_types types;
	uint64_t period; // 0 for that of the CPU samples.
	// Of the runtime's events that it rests on; 0 if it rests on the kernel's samples.
	uint64_t keyword;
	enum detail_subject detail;
	bool without_labels;
};

extern const struct scrape_properties scrape_kinds[SCRAPE_KIND_COUNT];

// Fails with the code ENODATA, and says what to change, if the configuration does not record it.
struct error *scrape_kind_check(enum scrape_kind kind, const struct recording_config *config);
// An error with that code.
struct error *error_not_recorded(enum scrape_kind kind, const char *why);
