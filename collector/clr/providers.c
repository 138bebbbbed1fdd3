#include "collector/clr/providers.h"

#include <ctype.h>
#include <strings.h>

#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/clr/escapes.h"
#include "collector/record/schema.h"

#define MAX_LEVEL 5

struct provider *providers_find(const struct provider_list *list, const char *name)
{
	return array_find(provider, list, strcasecmp(provider->name, name) == 0);
}

// The runtime matches the names of its own providers by case.
static const char *canonical_name(const char *name)
{
	static const char *const known[] = { PROVIDER_CLR, PROVIDER_CLR_PRIVATE,
					     PROVIDER_CLR_RUNDOWN, PROVIDER_SAMPLE_PROFILER };
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (strcasecmp(known[i], name) == 0)
			return known[i];
	return name;
}

struct provider *providers_add(struct provider_list *list, const char *name, uint64_t keywords,
			       uint32_t level, const char *arguments)
{
	struct provider *provider = providers_find(list, name);
	if (!provider) {
		provider = array_add(list);
		provider->name = must_strdup(canonical_name(name));
	} else if (provider->for_requests) {
		free(take_ptr(&provider->arguments));
		provider->ids.count = 0;
		provider->for_requests = provider->allow_listed = false;
	}
	provider->keywords |= keywords;
	// To a runtime, level 0 means every level.
	provider->level = (uint32_t)max_u64(level ?: MAX_LEVEL, provider->level);
	if (arguments && *arguments &&
	    (!provider->arguments || strcmp(provider->arguments, arguments) != 0)) {
		scoped_free char *old = provider->arguments;
		provider->arguments =
			old ? must_format("%s;%s", old, arguments) : must_strdup(arguments);
	}
	return provider;
}

void providers_join(struct provider_list *list, const struct provider *provider)
{
	const struct provider *known = providers_find(list, provider->name);
	bool is_first = !known || known->for_requests;
	struct provider *joined =
		providers_add(list, provider->name, provider->keywords, provider->level,
			      is_first || !provider->for_requests ? provider->arguments : NULL);
	if (!is_first)
		return;
	joined->for_requests = provider->for_requests;
	joined->allow_listed = provider->allow_listed;
	array_for_each(id, &provider->ids)
		*array_add(&joined->ids) = *id;
}

void providers_copy(struct provider_list *to, const struct provider_list *from)
{
	array_for_each(provider, from)
		providers_join(to, provider);
}

static void provider_deinit(struct provider *provider)
{
	free_all(provider->name, provider->arguments);
	array_deinit(&provider->ids);
}

void providers_remove(struct provider_list *list, const char *name)
{
	array_take_each(provider, list, strcasecmp(provider->name, name) == 0)
		provider_deinit(provider);
}

void providers_deinit(struct provider_list *list)
{
	array_deinit_each(list, provider_deinit);
}

static bool lists_id(const struct provider *provider, uint32_t id)
{
	return array_find(listed, &provider->ids, *listed == id);
}

bool provider_allows_id(const struct provider *provider, uint32_t id)
{
	return lists_id(provider, id) == provider->allow_listed;
}

static char *trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (size_t size = strlen(text); size && isspace((unsigned char)text[size - 1]);)
		text[--size] = 0;
	return text;
}

static struct error *parse_level(const char *text, uint32_t *level)
{
	static const char *const names[MAX_LEVEL + 1] = { "LogAlways", "Critical",	"Error",
							  "Warning",   "Informational", "Verbose" };
	*level = PROVIDER_DEFAULT_LEVEL;
	if (!text || !*text)
		return NULL;
	for (*level = 0; *level <= MAX_LEVEL; (*level)++)
		if (strcasecmp(text, names[*level]) == 0)
			return NULL;
	if (text[strspn(text, "0123456789")])
		return error_usage("'%s' is not a level: use 0 to 5, LogAlways, Critical, Error, "
				   "Warning, Informational or Verbose",
				   text);
	*level = (uint32_t)min_u64(strtoull(text, NULL, 10), MAX_LEVEL);
	return NULL;
}

static struct error *parse_keywords(const char *name, const char *text, uint64_t *keywords)
{
	*keywords = UINT64_MAX;
	if (!text || !*text) {
		// All of the runtime's keywords would force a GC and dump the heap.
		if (strcasecmp(name, PROVIDER_CLR) == 0)
			*keywords = CLR_COMMON_KEYWORDS;
		return NULL;
	}
	if (strcmp(text, "*") == 0)
		return NULL;
	char *end;
	errno = 0;
	*keywords = strtoull(text, &end, 16);
	if (!isxdigit((unsigned char)*text) || *end || errno)
		return error_usage("'%s' is not a set of keywords: use up to 16 hexadecimal digits",
				   text);
	return NULL;
}

static struct error *parse_provider(struct provider_list *list, char *text)
{
	char *parts[3] = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(parts) && text; i++)
		parts[i] = trim(strsep(&text, ":"));
	if (!*parts[0])
		return error_usage("a provider has no name");
	uint64_t keywords;
	uint32_t level;
	TRY(error_wrap(parse_keywords(parts[0], parts[1], &keywords), "%s", parts[0]));
	TRY(error_wrap(parse_level(parts[2], &level), "%s", parts[0]));
	// Quotes stay in: it is the runtime that splits the arguments.
	scoped_buffer struct buffer arguments = { 0 };
	TRY(error_wrap(escapes_resolve(text ? trim(text) : "", &arguments), "%s", parts[0]));
	providers_add(list, parts[0], keywords, level, buffer_text(&arguments));
	return NULL;
}

struct error *providers_parse(struct provider_list *list, const char *text)
{
	scoped_free char *copy = must_strdup(text);
	bool quoted = false;
	for (char *start = copy, *at = copy;; at++) {
		quoted ^= *at == '"';
		if (*at && (*at != ',' || quoted))
			continue;
		if (quoted)
			return error_usage("a double quote is not closed in '%s'", start);
		bool last = !*at;
		*at = 0;
		TRY(parse_provider(list, start));
		if (last)
			return NULL;
		start = at + 1;
	}
}

static const struct {
	const char *name;
	unsigned bit;
} clr_keywords[] = {
	{ "gc", 0 },
	{ "gchandle", 1 },
	{ "fusion", 2 },
	{ "assemblyloader", 2 },
	{ "loader", 3 },
	{ "jit", 4 },
	{ "ngen", 5 },
	{ "startenumeration", 6 },
	{ "endenumeration", 7 },
	{ "security", 10 },
	{ "appdomainresourcemanagement", 11 },
	{ "jittracing", 12 },
	{ "interop", 13 },
	{ "contention", 14 },
	{ "exception", 15 },
	{ "threading", 16 },
	{ "jittedmethodiltonativemap", 17 },
	{ "overrideandsuppressngenevents", 18 },
	{ "type", 19 },
	{ "gcheapdump", 20 },
	{ "gcsampledobjectallocationhigh", 21 },
	{ "gcheapsurvivalandmovement", 22 },
	{ "gcheapcollect", 23 },
	{ "managedheapcollect", 23 },
	{ "managedheadcollect", 23 }, // Spelt so in dotnet-trace.
	{ "gcheapandtypenames", 24 },
	{ "gcsampledobjectallocationlow", 25 },
	{ "perftrack", 29 },
	{ "stack", 30 },
	{ "threadtransfer", 31 },
	{ "debugger", 32 },
	{ "monitoring", 33 },
	{ "codesymbols", 34 },
	{ "eventsource", 35 },
	{ "compilation", 36 },
	{ "compilationdiagnostic", 37 },
	{ "methoddiagnostic", 38 },
	{ "typediagnostic", 39 },
	{ "jitinstrumentationdata", 40 },
	{ "profiler", 41 },
	{ "waithandle", 42 },
	{ "allocationsampling", 43 },
};

// In any case; 0 if there is none.
static uint64_t clr_keyword_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(clr_keywords); i++)
		if (strcasecmp(clr_keywords[i].name, name) == 0)
			return UINT64_C(1) << clr_keywords[i].bit;
	return 0;
}

struct error *providers_add_clr_events(struct provider_list *list, const char *names,
				       const char *level_text)
{
	uint32_t level;
	TRY(parse_level(level_text, &level));
	scoped_free char *copy = must_strdup(names);
	uint64_t keywords = 0;
	for (char *rest = copy; rest;) {
		const char *name = trim(strsep(&rest, "+"));
		uint64_t keyword = clr_keyword_by_name(name);
		if (!keyword)
			return error_usage("'%s' is not a keyword of the runtime, such as gc, jit, "
					   "loader, exception, contention or threading",
					   name);
		keywords |= keyword;
	}
	if (keywords & clr_keyword_by_name("waithandle") && level && level < MAX_LEVEL) {
		if (level_text)
			log_warning("waithandle sends nothing below --clreventlevel Verbose");
		else
			level = MAX_LEVEL;
	}
	providers_add(list, PROVIDER_CLR, keywords, level, NULL);
	return NULL;
}

static void join_id_lists(struct provider *provider, struct provider *added)
{
	if (provider->allow_listed == added->allow_listed) {
		array_for_each(id, &added->ids)
			if (!lists_id(provider, *id))
				*array_add(&provider->ids) = *id;
		return;
	}
	struct provider remaining = { .allow_listed = true };
	const struct provider *allowed = added->allow_listed ? added : provider;
	const struct provider *denied = added->allow_listed ? provider : added;
	array_for_each(id, &allowed->ids)
		if (!lists_id(denied, *id))
			*array_add(&remaining.ids) = *id;
	free(provider->ids.items);
	provider->ids = remaining.ids;
	provider->allow_listed = true;
}

struct error *providers_filter_ids(struct provider_list *list, const char *text, bool allow)
{
	scoped_free char *copy = must_strdup(text);
	char *rest = copy;
	const char *name = trim(strsep(&rest, "="));
	if (!rest)
		return error_usage("'%s' is not of the form PROVIDER=1,2", text);
	struct provider *provider = providers_find(list, name);
	if (!provider)
		return error_usage("the provider '%s' is not being recorded", name);
	struct provider added = { .allow_listed = allow };
	struct error *err = NULL;
	while (rest && !err) {
		uint64_t id = 0;
		err = parse_number(trim(strsep(&rest, ",")), 0, INT32_MAX, &id);
		if (!lists_id(&added, (uint32_t)id))
			*array_add(&added.ids) = (uint32_t)id;
	}
	if (!err)
		join_id_lists(provider, &added);
	array_deinit(&added.ids);
	return err;
}
