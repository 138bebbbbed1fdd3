#include "collector/agent/rules/rule.h"

#include <assert.h>
#include <math.h>

#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/clr/request_events.h"

#define MAX_CONDITIONS 32
#define MAX_FINDING_TYPES 64
#define MAX_NAME_LENGTH 63
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define DEFAULT_LIMIT ((struct rate_limit){ .count = 5, .per_ns = 3600 * NS_PER_S })

#define IN_RULE(member) .offset = offsetof(struct rule, member)
#define IN_CONDITION(member) .offset = offsetof(struct condition, member)
#define IN_ACTION(member) .offset = offsetof(struct action, member)
#define KEYS(...) ((const struct setting_key[]){ __VA_ARGS__, { 0 } })
#define NO_KEYS ((const struct setting_key[]){ { 0 } })

static const char *const condition_names[] = { "counter", "event",  "process_start", "schedule",
					       "finding", "memory", "process_exit" };
static const char *const action_names[] = { "snapshot", "enable",   "disable", "trace",
					    "gcdump",	"coredump", "stacks",  NULL };

const char *action_name(enum action_kind kind)
{
	return kind == ACTION_COUNTERS ? "livemetrics" : action_names[kind];
}

struct action action_with_defaults(enum action_kind kind)
{
	struct action action = { .kind = kind, .dump_type = COREDUMP_HEAP };
	recording_config_init(&action.events);
	return action;
}

struct error *setting_presets(struct setting setting, void *config)
{
	const char *text = "";
	TRY(setting_string(setting, &text));
	return setting_wrap(setting, presets_apply(config, text));
}

struct error *setting_providers(struct setting setting, void *list)
{
	const char *text = "";
	TRY(setting_string(setting, &text));
	return setting_wrap(setting, providers_parse(list, text));
}

static struct error *add_verdict(struct setting setting, void *out)
{
	struct condition *when = out;
	const char *names[CAUSE_COUNT + 1] = { 0 };
	unsigned listed[CAUSE_COUNT], count = 0, chosen;
	for_each_cause(cause, when->episodes->causes) {
		listed[count] = cause;
		names[count++] = causes[cause].name;
	}
	TRY(setting_choice(setting, names, &chosen));
	when->verdicts |= BIT(listed[chosen]);
	return NULL;
}

static struct error *read_event_provider(struct setting setting, void *out)
{
	struct condition *when = out;
	const char *text = "";
	TRY(setting_string(setting, &text));
	TRY(setting_providers(setting, &when->providers));
	if (when->providers.count != 1)
		return setting_error(setting, "name one provider");
	when->provider = when->providers.items[0].name;
	if (strcasecmp(when->provider, PROVIDER_CLR) == 0 && !strchr(text, ':'))
		return setting_error(setting,
				     "give the keywords that the event needs, as in " PROVIDER_CLR
				     ":0x8000:4 for exceptions");
	return NULL;
}

static struct error *add_finding_id(struct setting setting, void *out)
{
	const struct finding_type *types[MAX_FINDING_TYPES];
	const char *ids[MAX_FINDING_TYPES + 1] = { 0 };
	unsigned count = 0, chosen;
	for_each_finding_type(type) {
		assert(count < MAX_FINDING_TYPES);
		types[count] = type;
		ids[count++] = type->id;
	}
	TRY(setting_choice(setting, ids, &chosen));
	*array_add(&((struct condition *)out)->findings) = types[chosen];
	return NULL;
}

static struct error *read_severity(struct setting setting, void *out)
{
	return setting_choice(setting, severity_names, out);
}

void condition_add_presets(const struct condition *when, struct recording_config *config)
{
	config->page_touches |= when->kind == WHEN_MEMORY || when->kind == WHEN_PROCESS_EXIT;
	if (when->kind != WHEN_FINDING)
		return;
	for_each_finding_type(type)
		if (when->findings.count ? !!array_find(named, &when->findings, *named == type)
					 : !type->costly)
			error_free(presets_apply(config, type->preset));
}

static void settle_finding(struct condition *when)
{
	struct recording_config needs;
	recording_config_init(&needs);
	condition_add_presets(when, &needs);
	// The standing session has the GC's events.
	array_for_each(provider, &needs.providers) {
		provider->keywords &= provider->for_requests ? UINT64_MAX : ~KEYWORD_GC;
		if (provider->keywords)
			providers_join(&when->providers, provider);
	}
	providers_deinit(&needs.providers);
}

// The cheap events, and those without which a named verdict could never be reached.
static void settle_request(struct condition *when)
{
	request_providers_add(&when->providers, when->verdicts & BIT(CAUSE_THREAD_POOL)
							? REQUESTS_POOLED
							: REQUESTS_WATCHED);
	if (when->verdicts & BIT(CAUSE_LOCK))
		providers_add(&when->providers, PROVIDER_CLR, KEYWORD_CONTENTION,
			      LEVEL_INFORMATIONAL, NULL);
}

static const struct setting_key request_keys[] = {
	{ "longer_than", setting_duration, IN_CONDITION(longer_than_ns), .required = true },
	{ "route", setting_string, IN_CONDITION(route) },
	{ "verdict", add_verdict, .list = true },
	{ 0 },
};

static const struct setting_key *const episode_keys[] = {
	[BY_LENGTH] = KEYS(
		{ "longer_than", setting_duration, IN_CONDITION(longer_than_ns), .required = true },
		{ "verdict", add_verdict, .list = true }),
	[BY_RATE] =
		KEYS({ "more_than", IN_CONDITION(count), .max = RULE_MAX_COUNT, .required = true },
		     { "within", setting_period, IN_CONDITION(window_ns), .required = true }),
	[BY_TOTAL] = KEYS({ "after", IN_CONDITION(count), .min = 1, .max = SETTING_MAX_COUNT,
			    .required = true }),
};

static const struct setting_key *const condition_keys[] = {
	[WHEN_COUNTER] = KEYS({ "provider", setting_string, IN_CONDITION(provider) },
			      { "name", setting_string, IN_CONDITION(name), .required = true },
			      { "above", setting_real, IN_CONDITION(above) },
			      { "below", setting_real, IN_CONDITION(below) },
			      { "for", setting_duration, IN_CONDITION(for_ns) }),
	[WHEN_EVENT] = KEYS({ "provider", read_event_provider, .required = true },
			    { "name", setting_string, IN_CONDITION(name), .required = true }),
	[WHEN_PROCESS_START] = NO_KEYS,
	[WHEN_SCHEDULE] =
		KEYS({ "every", setting_period, IN_CONDITION(window_ns), .required = true },
		     { "for", setting_period, IN_CONDITION(for_ns) }),
	[WHEN_FINDING] = KEYS({ "id", add_finding_id, .list = true },
			      { "severity", read_severity, IN_CONDITION(severity) }),
	[WHEN_MEMORY] =
		KEYS({ "above", setting_memory_bound, IN_CONDITION(memory), .required = true },
		     { "for", setting_duration, IN_CONDITION(for_ns) }),
	[WHEN_PROCESS_EXIT] =
		KEYS({ "oom_killed", setting_oom_choice, IN_CONDITION(exit.oom) },
		     { "signal", setting_signal, IN_CONDITION(exit.signals), .list = true }),
};

static struct error *settle_counter(struct condition *when)
{
	when->provider_as_written = when->provider ?: COUNTERS_DEFAULT;
	scoped(counter_selection_deinit) struct counter_selection trial = { 0 };
	TRY(condition_select_counter(when, &trial));
	// Values arrive under the provider's name without a prefix such as "EventCounters\".
	const struct counter_choice *choice = trial.choices.items;
	when->provider = when->provider_as_written;
	assert(choice);
	if (choice->event_counters_only)
		when->provider = strchr(when->provider, '\\') + 1;
	if (trial.choices.count > 1 || strcmp(choice->provider, when->provider) != 0 ||
	    strcmp(choice->name, when->name) != 0)
		return error_usage("name one provider and one counter, without spaces around them");
	return NULL;
}

static struct error *choose_condition(struct setting setting, struct condition *when,
				      struct setting *value)
{
	struct condition offered[MAX_CONDITIONS];
	const char *names[MAX_CONDITIONS + 1] = { 0 };
	unsigned count = 0, chosen;
	for_each_analysis(analysis) {
		const struct episode_type *type = analysis->episodes;
		for (__auto_type test = type ? type->conditions : NULL; test && test->name; test++)
			offered[count++] =
				(struct condition){ WHEN_EPISODE, test->name, type, .test = test };
	}
	for (unsigned kind = 0; kind < ARRAY_SIZE(condition_names); kind++)
		offered[count++] = (struct condition){ kind, .title = condition_names[kind] };
	for (unsigned i = 0; i < count; i++)
		names[i] = offered[i].title;
	TRY(setting_variant(setting, names, &chosen, value));
	*when = offered[chosen];
	return NULL;
}

static struct error *read_condition(struct setting setting, void *out)
{
	struct condition *when = out;
	struct setting value;
	TRY(choose_condition(setting, when, &value));
	enum condition_kind kind = when->kind;
	when->above = INFINITY;
	when->below = -INFINITY;
	when->severity = SEVERITY_WARNING;
	bool of_requests = when->test && when->episodes->by_route;
	const struct setting_key *keys =
		when->test ? episode_keys[when->test->form] : condition_keys[kind];
	TRY(setting_mapping(value, of_requests ? request_keys : keys, when));
	if (of_requests)
		settle_request(when);
	if (kind == WHEN_SCHEDULE && when->for_ns > when->window_ns)
		return setting_error(value, "'for' is longer than 'every'");
	if (kind == WHEN_FINDING)
		settle_finding(when);
	if (kind != WHEN_COUNTER)
		return NULL;
	if (isinf(when->above) && isinf(when->below))
		return setting_error(value, "'above' or 'below' is missing");
	return setting_wrap(value, settle_counter(when));
}

struct error *condition_select_counter(const struct condition *when,
				       struct counter_selection *selection)
{
	if (when->kind != WHEN_COUNTER)
		return NULL;
	scoped_free char *text = must_format("%s[%s]", when->provider_as_written, when->name);
	return counter_selection_add(selection, text);
}

static struct error *read_dump_type(struct setting setting, void *out)
{
	const char *text = "";
	TRY(setting_string(setting, &text));
	return setting_wrap(setting, coredump_parse_type(text, out));
}

static const struct setting_key event_keys[] = {
	{ "profile", setting_presets, IN_ACTION(events), .list = true },
	{ "providers", setting_providers, IN_ACTION(events.providers), .list = true },
	{ "for", setting_period, IN_ACTION(duration_ns) },
	{ 0 },
};

static const struct setting_key *const action_keys[] = {
	[ACTION_SNAPSHOT] = KEYS({ "after", setting_duration, IN_ACTION(duration_ns) }),
	[ACTION_ENABLE] = event_keys,
	[ACTION_DISABLE] = event_keys,
	[ACTION_TRACE] = event_keys,
	[ACTION_GCDUMP] = NO_KEYS,
	[ACTION_COREDUMP] = KEYS({ "type", read_dump_type, IN_ACTION(dump_type) }),
	[ACTION_STACKS] = NO_KEYS,
};

static struct error *add_action(struct setting setting, void *out)
{
	struct action *action = array_add(&((struct rule *)out)->actions);
	unsigned kind;
	struct setting value;
	TRY(setting_variant(setting, action_names, &kind, &value));
	*action = action_with_defaults(kind);
	TRY(setting_mapping(value, action_keys[kind], action));
	struct recording_config *events = &action->events;
	bool kernel_events = events->sched || events->memory || recording_config_has_stacks(events);
	// Of that one preset, the runtime's part can be switched.
	if (kind != ACTION_TRACE && kernel_events && !events->requests)
		return setting_error(value,
				     "only the runtime's events can be switched; the kernel's "
				     "profiles are for `trace`");
	if (kind == ACTION_ENABLE && !events->providers.count)
		return setting_error(value, "'providers' or 'profile' is missing");
	if (kind == ACTION_TRACE && !kernel_events && !events->providers.count)
		return presets_apply(events, DEFAULT_PRESETS);
	return NULL;
}

static struct error *read_actions(struct setting setting, void *out)
{
	TRY(setting_each(setting, add_action, out));
	return ((struct rule *)out)->actions.count ? NULL
						   : setting_error(setting, "name an action");
}

static const struct setting_key filter_keys[] = {
	{ "process", setting_string, IN_RULE(filter.process) },
	{ "namespace", setting_string, IN_RULE(filter.namespace_name) },
	{ "container", setting_string, IN_RULE(filter.container) },
	{ "labels", setting_labels, IN_RULE(filter.labels) },
	{ 0 },
};

static struct error *read_scope(struct setting setting, void *each_process)
{
	unsigned index;
	TRY(setting_choice(setting, (const char *const[]){ "rule", "process", NULL }, &index));
	*(bool *)each_process = index;
	return NULL;
}

static const struct setting_key limit_keys[] = {
	{ "count", IN_RULE(limit.count), .min = 1, .max = RULE_MAX_COUNT, .required = true },
	{ "per", setting_period, IN_RULE(limit.per_ns) },
	{ "scope", read_scope, IN_RULE(limit.each_process) },
	{ 0 },
};

// A rule's name becomes part of file names and URLs.
static struct error *read_name(struct setting setting, void *out)
{
	TRY(setting_string(setting, out));
	const char *name = *(const char **)out;
	if (name[strspn(name, NAME_CHARACTERS)] || strlen(name) > MAX_NAME_LENGTH)
		return setting_error(setting,
				     "'%s' must be at most %d ASCII letters, digits, '-' and '_'",
				     name, MAX_NAME_LENGTH);
	return NULL;
}

static struct error *settle_durations(struct setting setting, struct rule *rule)
{
	array_for_each(action, &rule->actions) {
		if (action->kind != ACTION_ENABLE && action->kind != ACTION_DISABLE &&
		    action->kind != ACTION_TRACE)
			continue;
		if (!action->duration_ns && rule->when.kind == WHEN_SCHEDULE)
			action->duration_ns = rule->when.for_ns;
		if (!action->duration_ns && action->kind != ACTION_DISABLE)
			return setting_error(setting,
					     "the %s of '%s' needs 'for', as in {for: 30s}",
					     action_name(action->kind), rule->name);
	}
	return NULL;
}

struct error *rule_list_add(struct setting setting, void *out)
{
	static const struct setting_key keys[] = {
		{ "name", read_name, IN_RULE(name), .required = true },
		{ "filter", .keys = filter_keys },
		{ "when", read_condition, IN_RULE(when), .required = true },
		{ "do", read_actions, .required = true },
		{ "limit", .keys = limit_keys },
		{ 0 },
	};
	struct rule_list *rules = out;
	struct rule *rule = array_add(rules);
	TRY(setting_mapping(setting, keys, rule));
	for (const struct rule *other = rules->items; other < rule; other++)
		if (strcmp(other->name, rule->name) == 0)
			return setting_error(setting, "two rules are named '%s'", rule->name);
	if (!rule->limit.count && rule->when.kind != WHEN_SCHEDULE)
		rule->limit = DEFAULT_LIMIT;
	rule->line = setting.node->start_mark.line + 1;
	rule->as_written = setting_to_json(setting);
	return settle_durations(setting, rule);
}

void action_deinit(struct action *action)
{
	providers_deinit(&action->events.providers);
	counter_selection_deinit(&action->counters);
}

void rule_list_deinit(struct rule_list *rules)
{
	array_for_each(rule, rules) {
		array_deinit_each(&rule->actions, action_deinit);
		array_deinit(&rule->filter.labels);
		providers_deinit(&rule->when.providers);
		array_deinit(&rule->when.findings);
		json_decref(rule->as_written);
	}
	array_deinit(rules);
}
