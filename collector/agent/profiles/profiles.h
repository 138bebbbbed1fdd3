// Continuous profiles. They are added up from the records on their way to the flight recorder:
// reading the ring again for each scrape would decode all its switches, and gives no totals.
// The pipeline's thread only hands a finished profile over; the scraper's thread encodes it.
#pragma once

#include "collector/agent/agent.h"
#include "collector/agent/profiles/kind.h"

#define PROFILES_MAX_SCRAPES 6 // At a time.

struct profiles *profiles_create(struct agent *agent);
void profiles_destroy(struct profiles *profiles); // Accepts NULL.
struct sink *profiles_sink(struct profiles *profiles);

struct scrape_request {
	enum scrape_kind kind;
	uint64_t duration_ns; // From where the recording is; 0 for the running totals.
	bool (*abandoned)(void *context); // Asked while it waits.
	void *context;
};

// Any thread. Blocks for about the duration. Fails with the code ENODATA if that is not recorded,
// and EBUSY if too many are under way.
struct error *profiles_scrape(struct profiles *profiles, const struct scrape_request *request,
			      struct output_stream *stream);
