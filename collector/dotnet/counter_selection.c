#include <inttypes.h>
#include <strings.h>

#include "collector/dotnet/clr_events.h"
#include "collector/dotnet/counters.h"
#include "collector/platform/clock.h"

#define EVENT_COUNTERS_PREFIX "EventCounters\\"
#define CLIENT_KEY ";ClientId=braid-"
#define METRICS_KEYWORD_VALUES 0x2

// Takes the name at *text, without the spaces around it.
static struct error *take_name(const char **text, struct span *name)
{
	const char *start = *text + strspn(*text, " ");
	size_t size = strcspn(start, ",[];=\"");
	*text = start + size;
	while (size && start[size - 1] == ' ')
		size--;
	*name = (struct span){ (const uint8_t *)start, size };
	return size ? NULL : error_usage("a name is missing before '%s'", *text);
}

static void add_choice(struct counter_selection *selection, struct span provider, struct span name)
{
	const size_t prefix = strlen(EVENT_COUNTERS_PREFIX);
	struct counter_choice *choice = array_add(&selection->choices);
	choice->event_counters_only =
		provider.size > prefix &&
		strncasecmp((const char *)provider.data, EVENT_COUNTERS_PREFIX, prefix) == 0;
	if (choice->event_counters_only)
		provider = (struct span){ provider.data + prefix, provider.size - prefix };
	choice->provider = must_span_dup(provider);
	choice->name = name.size ? must_span_dup(name) : NULL;
}

static struct error *take_provider(struct counter_selection *selection, const char **text)
{
	struct span provider, name = { 0 };
	TRY(take_name(text, &provider));
	if (**text != '[') {
		add_choice(selection, provider, name);
		return NULL;
	}
	do {
		++*text;
		TRY(take_name(text, &name));
		add_choice(selection, provider, name);
	} while (**text == ',');
	if (**text != ']')
		return error_usage("the list after '%.*s' lacks its ']'", SPAN_ARGS(provider));
	*text += 1 + strspn(*text + 1, " ");
	return NULL;
}

struct error *counter_selection_add(struct counter_selection *selection, const char *text)
{
	do
		TRY(take_provider(selection, &text));
	while (*text++ == ',');
	return text[-1] ? error_usage("expected a comma before '%s'", text - 1) : NULL;
}

void counter_selection_deinit(struct counter_selection *selection)
{
	array_for_each(choice, &selection->choices) {
		free(choice->provider);
		free(choice->name);
	}
	array_deinit(&selection->choices);
}

double counter_selection_interval_s(const struct counter_selection *selection)
{
	return (double)(selection->interval_ns ?: NS_PER_S) / NS_PER_S;
}

static bool is_first_of_provider(const struct counter_selection *selection,
				 const struct counter_choice *choice)
{
	for (const struct counter_choice *other = selection->choices.items; other < choice; other++)
		if (strcasecmp(other->provider, choice->provider) == 0)
			return false;
	return true;
}

// Clients that give the session id SHARED and the same limits can listen together, from .NET 8 on.
static char *metrics_arguments(const struct counter_selection *selection, const char *meters)
{
	return must_format("SessionId=SHARED;Metrics=%s;RefreshInterval=%g;MaxTimeSeries=%u;"
			   "MaxHistograms=%u" CLIENT_KEY "%" PRIu64,
			   meters, counter_selection_interval_s(selection),
			   selection->max_time_series ?: 1000, selection->max_histograms ?: 10,
			   clock_unix_ns());
}

bool counter_arguments_agree(const char *a, const char *b)
{
	const char *client = strstr(a, CLIENT_KEY);
	return client ? strncmp(a, b, (size_t)(client - a) + strlen(CLIENT_KEY)) == 0
		      : strcmp(a, b) == 0;
}

// A name may be that of an EventSource, of a Meter or of both, so both are asked.
void counter_selection_providers(const struct counter_selection *selection,
				 struct provider_list *providers)
{
	scoped_buffer struct buffer meters = { 0 };
	array_for_each(choice, &selection->choices) {
		if (!choice->event_counters_only)
			buffer_printf(&meters, "%s%s%s%s", meters.size ? "," : "", choice->provider,
				      choice->name ? "\\" : "", choice->name ?: "");
		if (!is_first_of_provider(selection, choice))
			continue;
		// Counters come at any level; the lowest spares the source's other events.
		*array_add(providers) = (struct provider){
			.name = must_strdup(choice->provider),
			.level = LEVEL_CRITICAL,
			.arguments = must_format(COUNTERS_INTERVAL_KEY "=%g",
						 counter_selection_interval_s(selection)),
		};
	}
	if (meters.size)
		*array_add(providers) = (struct provider){
			.name = must_strdup(PROVIDER_METRICS),
			.keywords = METRICS_KEYWORD_VALUES,
			.level = LEVEL_INFORMATIONAL,
			.arguments = metrics_arguments(selection, buffer_text(&meters)),
		};
}
