// The stacks of page faults, and of any event that the user names.
#include "collector/clr/events.h"
#include "collector/analysis/analysis.h"
#include "collector/analysis/profile/profile.h"

enum {
	FAULTS,
	EVENTS,
};

static const struct measure measures[] = {
	[FAULTS] = { "faults", &unit_count, "Page faults", "faults", "Page faults", "sample",
		     .estimated = true, .preset = "page-faults" },
	[EVENTS] = { "events", &unit_count, "Events", "events", "Events", .label = "event" },
	{ 0 },
};

// As NAME, PROVIDER/NAME, or PROVIDER:NAME like a tracepoint.
static bool is_named(const struct nettrace_type *type, const char *word)
{
	size_t length = strlen(type->provider);
	bool prefixed = !strncasecmp(word, type->provider, length) && word[length] &&
			strchr("/:", word[length]);
	return event_name_matches(type->name, word) ||
	       (prefixed && event_name_matches(type->name, word + length + 1));
}

static struct error *write_record(void *state, const struct record *record)
{
	const struct analysis_context *context = state;
	const char *wanted = context->profile->filter->event;
	struct fault_sample fault;
	if (record_kind(record) == RECORD_FAULT_SAMPLE && builtin_decode(record, &fault))
		profile_add(context->profile, record, &measures[FAULTS], fault.count ?: 1, NULL);
	if (!wanted || record->flags & RECORD_RESTATED)
		return NULL;
	const struct nettrace_type *type = event_type_of(record, context->trace->pointer_size);
	if (is_named(type, wanted))
		profile_add(context->profile, record, &measures[EVENTS], 1,
			    text_format("%s/%s", type->provider, type->name).text);
	return NULL;
}

const struct analysis events_analysis = {
	.name = "events",
	.presets = "page-faults",
	.kinds = UINT64_MAX,
	.measures = measures,
	.write = write_record,
};
