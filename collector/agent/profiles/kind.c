#include "collector/agent/profiles/kind.h"

#include "collector/analysis/analysis.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"

const struct scrape_properties scrape_kinds[SCRAPE_KIND_COUNT] = {
	[SCRAPE_CPU] = { "cpu",
			 "CPU samples",
			 { "samples", "cpu", "cpu", "nanoseconds" },
			 .detail = DETAIL_SAMPLES },
	// Without alloc_objects: the samples say how many bytes they stand for, not how many
	// objects.
	[SCRAPE_ALLOCATIONS] = { "allocations",
				 "allocations",
				 { NULL, "alloc_space", "space", "bytes" },
				 100 * KIB,
				 KEYWORD_ALLOCATION_SAMPLING,
				 .detail = DETAIL_ALLOCATIONS },
	// A lock's label is its address, of which a long life has no end.
	[SCRAPE_CONTENTION] = { "contention",
				"waits for locks",
				{ "contentions", "delay", "contentions", "count" },
				1,
				KEYWORD_CONTENTION,
				DETAIL_CONTENTION,
				.without_labels = true },
};

struct error *error_not_recorded(enum scrape_kind kind, const char *why)
{
	struct error *err = error_new("%s are not recorded: %s", scrape_kinds[kind].subject, why);
	err->code = ENODATA;
	return err;
}

struct error *scrape_kind_check(enum scrape_kind kind, const struct recording_config *config)
{
	const struct scrape_properties *own = &scrape_kinds[kind];
	if (!own->keyword)
		return config->cpu_sampling
			       ? NULL
			       : error_not_recorded(kind, "flight_recorder.frequency is 0");
	const struct provider *clr = providers_find(&config->providers, PROVIDER_CLR);
	if (clr && clr->keywords & own->keyword && clr->level >= PROVIDER_DEFAULT_LEVEL)
		return NULL;
	return error_not_recorded(kind, text_format("add `%s` to flight_recorder.profile",
						    measure_named(own->measure)->preset)
						.text);
}
