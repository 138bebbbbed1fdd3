#include <inttypes.h>
#include <strings.h>

#include "collector/base/clock.h"
#include "collector/clr/counters.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"

#define EVENT_COUNTERS_PREFIX "EventCounters\\"
#define METERS_KEY "Metrics="
#define CLIENT_KEY ";ClientId=braid-"
#define METRICS_KEYWORD_VALUES 0x2
#define FIRST_VERSION_WITH_A_RUNTIME_METER 9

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
	array_for_each(choice, &selection->choices)
		free_all(choice->provider, choice->name);
	array_deinit(&selection->choices);
}

double counter_selection_interval_s(const struct counter_selection *selection)
{
	return (double)(selection->interval_ns ?: NS_PER_S) / NS_PER_S;
}

// In .NET's own libraries the names of instruments have dots, and those of EventCounters none.
static bool follows_convention(const struct counter_choice *choice)
{
	static const char *const prefixes[] = { "System.", "Microsoft.AspNetCore.",
						"Microsoft-AspNetCore-" };
	for (size_t i = 0; choice->name && i < ARRAY_SIZE(prefixes); i++)
		if (strncasecmp(choice->provider, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

static bool may_be_a_meter(const struct counter_choice *choice)
{
	return !choice->event_counters_only &&
	       (!follows_convention(choice) || strchr(choice->name, '.'));
}

static bool may_be_an_event_counter(const struct counter_choice *choice)
{
	return choice->event_counters_only || !follows_convention(choice) ||
	       !strchr(choice->name, '.');
}

// Clients that give the session id SHARED and the same limits can listen together, from .NET 8 on.
static char *metrics_arguments(const struct counter_selection *selection, const char *meters)
{
	return must_format("SessionId=SHARED;" METERS_KEY "%s;RefreshInterval=%g;MaxTimeSeries=%u;"
			   "MaxHistograms=%u" CLIENT_KEY "%" PRIu64,
			   meters, counter_selection_interval_s(selection),
			   selection->max_time_series ?: 1000, selection->max_histograms ?: 10,
			   clock_unix_ns());
}

static bool arguments_agree(const char *a, const char *b)
{
	const char *client = strstr(a, CLIENT_KEY);
	return client ? strncmp(a, b, (size_t)(client - a) + strlen(CLIENT_KEY)) == 0
		      : strcmp(a, b) == 0;
}

bool providers_agree(const struct provider_list *a, const struct provider_list *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++) {
		const struct provider *x = &a->items[i], *y = &b->items[i];
		if (strcmp(x->name, y->name) != 0 || x->keywords != y->keywords ||
		    x->level != y->level ||
		    !arguments_agree(x->arguments ?: "", y->arguments ?: ""))
			return false;
	}
	return a->count == b->count;
}

// A name may be that of an EventSource, of a Meter or of both; in doubt, both are asked for.
void counter_selection_providers(const struct counter_selection *selection,
				 struct provider_list *providers)
{
	scoped_buffer struct buffer meters = { 0 };
	array_for_each(choice, &selection->choices) {
		if (may_be_a_meter(choice))
			buffer_printf(&meters, "%s%s%s%s", meters.size ? "," : "", choice->provider,
				      choice->name ? "\\" : "", choice->name ?: "");
		if (!may_be_an_event_counter(choice) || providers_find(providers, choice->provider))
			continue;
		// Counters come at any level; the lowest keeps the source's other events off.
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

static bool is_for_event_counters(const struct provider *provider)
{
	return strcasestr(provider->arguments ?: "", COUNTERS_INTERVAL_KEY);
}

void counter_providers_set_aside(struct provider_list *providers, struct provider_list *counters,
				 struct provider_list *meters)
{
	size_t kept = 0;
	array_for_each(provider, providers) {
		if (strcasecmp(provider->name, PROVIDER_METRICS) == 0)
			*array_add(meters) = *provider;
		else if (is_for_event_counters(provider))
			*array_add(counters) = *provider;
		else
			providers->items[kept++] = *provider;
	}
	providers->count = kept;
}

bool counter_providers_prepare_meters(const struct provider_list *providers)
{
	const struct provider *runtime = providers_find(providers, COUNTERS_DEFAULT);
	return runtime && is_for_event_counters(runtime);
}

// `item` is "Meter" or "Meter\instrument".
static bool is_needless(const char *item, unsigned major_version, counter_test *is_known,
			void *context)
{
	scoped_free char *copy = must_strdup(item);
	char *name = copy;
	const char *meter = strsep(&name, "\\");
	if (major_version && major_version < FIRST_VERSION_WITH_A_RUNTIME_METER && !name &&
	    strcasecmp(meter, COUNTERS_DEFAULT) == 0)
		return true;
	return name && is_known && is_known(context, meter, name);
}

void counter_providers_drop_meters(struct provider_list *meters, unsigned major_version,
				   counter_test *is_known, void *context)
{
	char *arguments = meters->count ? meters->items[0].arguments : NULL;
	// What users wrote themselves is left as it is.
	const char *key =
		arguments && strstr(arguments, CLIENT_KEY) ? strstr(arguments, METERS_KEY) : NULL;
	if (!key)
		return;
	const char *list = key + strlen(METERS_KEY), *end = strchrnul(list, ';');
	scoped_free char *copy = must(strndup(list, (size_t)(end - list)));
	scoped_buffer struct buffer kept = { 0 };
	for (char *rest = copy; rest;) {
		const char *item = strsep(&rest, ",");
		if (!is_needless(item, major_version, is_known, context))
			buffer_printf(&kept, "%s%s", kept.size ? "," : "", item);
	}
	meters->items[0].arguments = must_format("%.*s%s%s", (int)(list - arguments), arguments,
						 buffer_text(&kept), end);
	free(arguments);
	if (!kept.size)
		providers_deinit(meters);
}
