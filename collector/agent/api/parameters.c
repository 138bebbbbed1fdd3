#include "collector/agent/api/parameters.h"

#include <strings.h>

#include "collector/base/text.h"
#include "collector/clr/providers.h"
#include "collector/http/json_tree.h"

#define MAX_DURATION_S 3600
#define MAX_BUFFER_MB 1024
#define COUNTER_SOURCES(suffix)                                        \
	"System.Runtime" suffix ",Microsoft.AspNetCore.Hosting" suffix \
	",Grpc.AspNetCore.Server" suffix

static struct error *add_preset(const char *name, struct recording_config *events)
{
	static const struct {
		const char *name, *profiles, *providers;
	} known[] = {
		{ "Cpu", DEFAULT_PRESETS, NULL },
		{ "GcCollect", "gc-collect", NULL },
		{ "Http", NULL,
		  "Microsoft.AspNetCore.Hosting:0:4,Microsoft-AspNetCore-Server-Kestrel:0:4,"
		  "System.Net.Http:0:4,System.Threading.Tasks.TplEventSource:0x80:4" },
		{ "Logs", NULL, "Microsoft-Extensions-Logging:0xC:5:FilterSpecs=*:Debug" },
		{ "Metrics", NULL, COUNTER_SOURCES(":0:4:EventCounterIntervalSec=1") },
	};
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (strcasecmp(name, known[i].name) == 0)
			return known[i].profiles
				       ? presets_apply(events, known[i].profiles)
				       : providers_parse(&events->providers, known[i].providers);
	return presets_apply(events, name);
}

struct error *api_trace_presets(const char *names, struct action *action)
{
	scoped_free char *copy = must_strdup(names);
	char *rest;
	const char *name = strtok_r(copy, ", ", &rest);
	if (!name)
		return error_usage("profile is empty");
	for (; name; name = strtok_r(NULL, ", ", &rest))
		TRY(add_preset(name, &action->events));
	return NULL;
}

struct error *api_duration(const char *text, struct action *action)
{
	uint64_t seconds = MAX_DURATION_S;
	if (strcmp(text, "-1") != 0)
		TRY(error_wrap(parse_number(text, 1, MAX_DURATION_S, &seconds), "durationSeconds"));
	action->duration_ns = seconds * NS_PER_S;
	return NULL;
}

struct error *api_dump_type(const char *text, struct action *action)
{
	return coredump_parse_type(strcasecmp(text, "WithHeap") == 0 ? "heap" : text,
				   &action->dump_type);
}

// NULL also for null.
static json_t *member(json_t *object, const char *key)
{
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		if (strcasecmp(json_object_iter_key(at), key) == 0)
			return json_is_null(json_object_iter_value(at))
				       ? NULL
				       : json_object_iter_value(at);
	return NULL;
}

static struct error *parse_body(struct span body, json_t **object)
{
	json_error_t problem;
	*object = json_loadb(body.data ? (const char *)body.data : "", body.size, 0, &problem);
	if (!*object)
		return error_usage("the body is not JSON: line %d: %s", problem.line, problem.text);
	return json_is_object(*object) ? NULL : error_usage("the body must be an object");
}

static struct error *read_level(const json_t *value, uint32_t *level)
{
	static const char *const names[] = { "LogAlways", "Critical",	   "Error",
					     "Warning",	  "Informational", "Verbose" };
	for (*level = 0; *level < ARRAY_SIZE(names); ++*level)
		if (json_is_integer(value)
			    ? json_integer_value(value) == *level
			    : !strcasecmp(value ? json_string_value(value) ?: "" : "Verbose",
					  names[*level]))
			return NULL;
	return error_usage("eventLevel must be a name from LogAlways to Verbose");
}

// A string that is hexadecimal with 0x, and else decimal.
static struct error *read_keywords(const json_t *value, uint64_t *keywords)
{
	*keywords = value ? (uint64_t)json_integer_value(value) : UINT64_MAX;
	if (!value || json_is_integer(value))
		return NULL;
	const char *text = json_string_value(value) ?: "";
	char *end;
	errno = 0;
	*keywords = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return *text && !*end && !errno ? NULL : error_usage("keywords must be a number");
}

static struct error *read_arguments(json_t *arguments, struct buffer *out)
{
	for (void *at = json_object_iter(arguments); at;
	     at = json_object_iter_next(arguments, at)) {
		const char *value = json_string_value(json_object_iter_value(at));
		if (!value)
			return error_usage("the values of arguments must be strings");
		buffer_printf(out, strpbrk(value, ";=") ? "%s%s=\"%s\"" : "%s%s=%s",
			      out->size ? ";" : "", json_object_iter_key(at), value);
	}
	return NULL;
}

static struct error *add_provider(json_t *provider, struct provider_list *list)
{
	const char *name = json_string_value(member(provider, "name"));
	if (!name || !*name)
		return error_usage("each provider needs a name");
	uint64_t keywords;
	uint32_t level;
	scoped_buffer struct buffer arguments = { 0 };
	TRY(read_keywords(member(provider, "keywords"), &keywords));
	TRY(read_level(member(provider, "eventLevel"), &level));
	TRY(read_arguments(member(provider, "arguments"), &arguments));
	providers_add(list, name, keywords, level, arguments.size ? buffer_text(&arguments) : NULL);
	return NULL;
}

struct error *api_trace_body(struct span body, struct action *action)
{
	scoped_json json_t *object = NULL;
	TRY(parse_body(body, &object));
	const json_t *providers = member(object, "providers");
	if (!json_array_size(providers))
		return error_usage("providers must list at least one");
	for (size_t i = 0; i < json_array_size(providers); i++)
		TRY(add_provider(json_array_get(providers, i), &action->events.providers));
	if (json_is_false(member(object, "requestRundown")))
		action->events.rundown = RUNDOWN_NONE;
	const json_t *buffer = member(object, "bufferSizeInMB");
	json_int_t buffer_mb = json_integer_value(buffer);
	if (buffer && (buffer_mb < 1 || buffer_mb > MAX_BUFFER_MB))
		return error_usage("bufferSizeInMB must be from 1 to %d", MAX_BUFFER_MB);
	action->events.buffer_mb = (uint32_t)buffer_mb;
	return NULL;
}

struct error *api_default_counters(struct action *action)
{
	return counter_selection_add(&action->counters, COUNTER_SOURCES(""));
}

static struct error *add_counters(const json_t *list, const char *name_key,
				  const char *counters_key, struct counter_selection *selection)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const char *name = json_string_value(member(json_array_get(list, i), name_key));
		const json_t *counters = member(json_array_get(list, i), counters_key);
		if (!name)
			return error_usage("%s is missing", name_key);
		scoped_buffer struct buffer text = { 0 };
		buffer_puts(&text, name);
		for (size_t k = 0; k < json_array_size(counters); k++)
			buffer_printf(&text, "%c%s%s", k ? ',' : '[',
				      json_string_value(json_array_get(counters, k)) ?: "",
				      k + 1 == json_array_size(counters) ? "]" : "");
		TRY(counter_selection_add(selection, buffer_text(&text)));
	}
	return NULL;
}

struct error *api_counters_body(struct span body, struct action *action)
{
	scoped_json json_t *object = NULL;
	TRY(parse_body(body, &object));
	if (!json_is_false(member(object, "includeDefaultProviders")))
		TRY(api_default_counters(action));
	TRY(add_counters(member(object, "providers"), "providerName", "counterNames",
			 &action->counters));
	TRY(add_counters(member(object, "meters"), "meterName", "instrumentNames",
			 &action->counters));
	return action->counters.choices.count ? NULL : error_usage("no counters are selected");
}
