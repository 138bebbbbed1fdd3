#include "collector/agent/rules/engine.h"

#include <inttypes.h>
#include <strings.h>

#include "collector/agent/rules/recent.h"
#include "collector/agent/statistics.h"
#include "collector/base/lock.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/clr/request_events.h"
#include "collector/output/memory/view.h"

// Values come each second, but those of a histogram only while it is in use.
#define SERIES_GONE_NS (5 * NS_PER_S)

struct usage {
	struct recent firings;
	uint64_t fired, limited;
};

// Of one rule in one process.
struct progress {
	bool matches, busy;
	bool spent; // It has fired since memory went above its bound.
	struct usage usage;
	uint64_t rested_until_ns;
	struct recent counted;
	uint64_t total;
	// When the counter crossed its threshold, or the schedule's period began.
	uint64_t since_ns;
	uint64_t series, seen_ns; // Which of the counter's series crossed, and its last value.
};

struct watched {
	struct process process; // A copy.
	struct heap_use heap;
	bool ended;
	struct progress *progress; // As many as there are rules.
};

struct rules {
	pthread_mutex_t lock;
	struct rule_hooks hooks;
	struct agent_config *config;
	struct rule_list list; // Borrowed from it.
	struct usage *usage; // As many as there are rules.
	struct map subjects;
};

// One rule and one process.
struct pairing {
	struct rules *rules;
	const struct rule *rule;
	struct watched *subject;
	struct progress *progress;
};

static struct pairing pair(struct rules *rules, struct watched *subject, size_t index)
{
	return (struct pairing){ rules, &rules->list.items[index], subject,
				 &subject->progress[index] };
}

static bool is_limited(const struct rate_limit *limit, const struct usage *usage, uint64_t now_ns)
{
	return limit->count &&
	       recent_within(&usage->firings, limit->per_ns, now_ns) >= limit->count;
}

static struct usage *rule_usage(struct pairing at)
{
	return &at.rules->usage[at.rule - at.rules->list.items];
}

// Whether the rule would fire now. It is asked before the cause is put together.
static bool admits(struct pairing at, uint64_t time_ns)
{
	if (at.progress->busy || time_ns < at.progress->rested_until_ns)
		return false;
	const struct rate_limit *limit = &at.rule->limit;
	if (!is_limited(limit, limit->each_process ? &at.progress->usage : rule_usage(at), time_ns))
		return true;
	rule_usage(at)->limited++;
	at.progress->usage.limited++;
	return false;
}

static void fire(struct pairing at, uint64_t time_ns, struct firing firing)
{
	firing.config = at.rules->config;
	firing.rule = at.rule;
	firing.process = &at.subject->process;
	firing.since_ns = firing.since_ns ?: time_ns;
	firing.time_ns = time_ns;
	at.progress->busy = at.rules->hooks.fire(at.rules->hooks.context, &firing);
	if (!at.progress->busy)
		return;
	struct usage *usages[] = { rule_usage(at), &at.progress->usage };
	for (size_t i = 0; i < ARRAY_SIZE(usages); i++) {
		usages[i]->fired++;
		recent_add(&usages[i]->firings, time_ns, at.rule->limit.count);
	}
}

static void announce_providers(struct rules *rules, const struct watched *subject)
{
	struct provider_list wanted = { 0 };
	if (rules->config->max_routes)
		request_providers_add(&wanted, REQUESTS_WATCHED);
	scoped(counter_selection_deinit) struct counter_selection counters = { 0 };
	for (size_t i = 0; i < rules->list.count; i++) {
		const struct condition *when = &rules->list.items[i].when;
		if (!subject->progress[i].matches)
			continue;
		array_for_each(provider, &when->providers)
			providers_join(&wanted, provider);
		error_free(condition_select_counter(when, &counters));
	}
	scoped(providers_deinit) struct provider_list of_counters = { 0 };
	counter_selection_providers(&counters, &of_counters);
	rules->hooks.listen(rules->hooks.context, subject->process.pid, &wanted, &of_counters);
	providers_deinit(&wanted);
}

static void apply_filters(struct rules *rules, struct watched *subject, bool may_start,
			  uint64_t now_ns)
{
	for (size_t i = 0; i < rules->list.count; i++) {
		struct pairing at = pair(rules, subject, i);
		bool matched = at.progress->matches;
		at.progress->matches = filter_matches(&at.rule->filter, &subject->process);
		if (matched || !at.progress->matches)
			continue;
		if (at.rule->when.kind == WHEN_SCHEDULE)
			at.progress->since_ns = now_ns;
		if (at.rule->when.kind == WHEN_PROCESS_START && may_start &&
		    !at.progress->usage.fired && admits(at, now_ns))
			fire(at, now_ns, (struct firing){ 0 });
	}
	if (rules->hooks.listen)
		announce_providers(rules, subject);
}

static void free_progress(struct progress *progress, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		array_deinit(&progress[i].usage.firings);
		array_deinit(&progress[i].counted);
	}
	free(progress);
}

static void free_usage(struct usage *usage, size_t count)
{
	for (size_t i = 0; i < count; i++)
		array_deinit(&usage[i].firings);
	free(usage);
}

static void free_subject(struct rules *rules, struct watched *subject)
{
	free_progress(subject->progress, rules->list.count);
	process_copy_deinit(&subject->process);
	free(subject);
}

struct rules *rules_create(const struct rule_hooks *hooks)
{
	return must_make(struct rules, .hooks = *hooks);
}

void rules_destroy(struct rules *rules)
{
	if (!rules)
		return;
	map_for_each(slot, &rules->subjects)
		free_subject(rules, slot->value);
	map_deinit(&rules->subjects);
	free_usage(rules->usage, rules->list.count);
	config_release(rules->config);
	free(rules);
}

// Returns list->count if there is none.
static size_t index_of(const struct rule_list *list, const char *name)
{
	size_t i = 0;
	while (i < list->count && strcmp(list->items[i].name, name) != 0)
		i++;
	return i;
}

static void carry_progress(struct watched *subject, const struct rule_list *old,
			   const struct rule_list *new)
{
	struct progress *carried = must_new_array(struct progress, new->count);
	for (size_t i = 0; i < new->count; i++) {
		size_t was = index_of(old, new->items[i].name);
		if (was == old->count)
			continue;
		struct progress *progress = &subject->progress[was];
		if (json_equal(old->items[was].as_written, new->items[i].as_written)) {
			carried[i] = *progress;
			progress->counted = (struct recent){ 0 };
		}
		carried[i].busy = progress->busy;
		carried[i].usage = progress->usage;
		progress->usage = (struct usage){ 0 };
	}
	free_progress(subject->progress, old->count);
	subject->progress = carried;
}

void rules_configure(struct rules *rules, struct agent_config *config, uint64_t now_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct rule_list old = rules->list;
	struct usage *usage = must_new_array(struct usage, config->rules.count);
	for (size_t i = 0; i < config->rules.count; i++) {
		size_t was = index_of(&old, config->rules.items[i].name);
		if (was < old.count) {
			usage[i] = rules->usage[was];
			rules->usage[was] = (struct usage){ 0 };
		}
	}
	free_usage(rules->usage, old.count);
	struct agent_config *old_config = rules->config;
	rules->usage = usage;
	rules->config = config_retain(config);
	rules->list = config->rules;
	map_for_each(slot, &rules->subjects) {
		carry_progress(slot->value, &old, &rules->list);
		apply_filters(rules, slot->value, false, now_ns);
	}
	config_release(old_config);
}

struct agent_config *rules_config(struct rules *rules)
{
	SCOPED_LOCK(&rules->lock);
	return config_retain(rules->config);
}

void rules_track(struct rules *rules, const struct process *process, bool is_new, uint64_t now_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject =
		map_get_or_make(&rules->subjects, process->serial, struct watched,
				.progress = must_new_array(struct progress, rules->list.count));
	process_copy_deinit(&subject->process);
	process_copy_init(&subject->process, process);
	apply_filters(rules, subject, is_new, now_ns);
}

void rules_forget(struct rules *rules, uint64_t serial)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_remove(&rules->subjects, serial);
	if (!subject)
		return;
	const struct provider_list none = { 0 };
	bool pid_is_reused = false;
	map_for_each(slot, &rules->subjects)
		pid_is_reused |=
			((struct watched *)slot->value)->process.pid == subject->process.pid;
	if (!pid_is_reused && rules->hooks.listen)
		rules->hooks.listen(rules->hooks.context, subject->process.pid, &none, &none);
	free_subject(rules, subject);
}

static bool episode_meets(struct pairing at, const struct episode *episode)
{
	const struct condition *when = &at.rule->when;
	if (when->episodes != episode->type)
		return false;
	if (when->test->form == BY_LENGTH)
		return episode->duration_ns > when->longer_than_ns &&
		       (!when->verdicts || when->verdicts & BIT(episode->verdict)) &&
		       route_matches(when->route, episode->method, episode->route);
	unsigned count = when->test->count(episode);
	if (when->test->form == BY_TOTAL)
		return (at.progress->total += count) >= when->count;
	for (unsigned i = 0; i < count; i++)
		recent_add(&at.progress->counted, episode->start_ns, when->count + 1);
	return count && recent_within(&at.progress->counted, when->window_ns, episode->start_ns) >
				when->count;
}

void rules_on_episode(struct rules *rules, const struct episode *episode)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_get(&rules->subjects, episode->process->serial);
	for (size_t i = 0; subject && i < rules->list.count; i++) {
		struct pairing at = pair(rules, subject, i);
		if (!at.progress->matches || !episode_meets(at, episode) ||
		    !admits(at, episode->start_ns))
			continue;
		at.progress->total = at.progress->counted.count = 0;
		fire(at, episode->start_ns + episode->duration_ns,
		     (struct firing){ .since_ns = episode->start_ns, .episode = episode });
	}
}

static bool names(const struct condition *when, enum condition_kind kind, const char *provider,
		  const char *name)
{
	if (when->kind != kind || strcasecmp(when->provider, provider) != 0)
		return false;
	return kind == WHEN_EVENT ? event_name_matches(name, when->name)
				  : strcasecmp(name, when->name) == 0;
}

// A name has a series for each instrument, set of tags and quantile. The first to cross the
// threshold is followed, so that the others do not interrupt it.
static bool stays_beyond(struct pairing at, const struct counter_value *counter, uint64_t time_ns)
{
	const struct condition *when = &at.rule->when;
	struct progress *progress = at.progress;
	uint64_t percentile =
		counter->kind == COUNTER_QUANTILE ? (uint64_t)(counter->quantile * 100) : 0;
	uint64_t series = counter->series ^ percentile << 32;
	if (series != progress->series && time_ns > progress->seen_ns + SERIES_GONE_NS)
		progress->since_ns = 0;
	if (progress->since_ns && series != progress->series)
		return false;
	bool beyond = counter->value > when->above || counter->value < when->below;
	progress->since_ns = beyond ? (progress->since_ns ?: time_ns) : 0;
	progress->series = series;
	progress->seen_ns = time_ns;
	return beyond && time_ns - progress->since_ns >= when->for_ns;
}

void rules_on_counter(struct rules *rules, uint64_t serial, const struct counter_value *counter,
		      uint64_t time_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_get(&rules->subjects, serial);
	for (size_t i = 0; subject && i < rules->list.count; i++) {
		struct pairing at = pair(rules, subject, i);
		const struct condition *when = &at.rule->when;
		if (!at.progress->matches ||
		    !names(when, WHEN_COUNTER, counter->provider, counter->name) ||
		    !stays_beyond(at, counter, time_ns) || !admits(at, time_ns))
			continue;
		at.progress->since_ns = 0;
		fire(at, time_ns, (struct firing){ .counter = counter });
	}
}

void rules_on_event(struct rules *rules, uint64_t serial, const struct nettrace_type *type,
		    uint64_t time_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_get(&rules->subjects, serial);
	for (size_t i = 0; subject && i < rules->list.count; i++) {
		struct pairing at = pair(rules, subject, i);
		const struct condition *when = &at.rule->when;
		if (!at.progress->matches || !names(when, WHEN_EVENT, type->provider, type->name) ||
		    !admits(at, time_ns))
			continue;
		fire(at, time_ns, (struct firing){ .event = type });
	}
}

void rules_on_finding(struct rules *rules, const struct finding *finding, uint64_t from_ns,
		      uint64_t to_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_get(&rules->subjects, finding->serial);
	for (size_t i = 0; subject && i < rules->list.count; i++) {
		struct pairing at = pair(rules, subject, i);
		const struct condition *when = &at.rule->when;
		if (at.progress->matches && when->kind == WHEN_FINDING &&
		    finding->severity >= when->severity &&
		    ids_allow(&when->findings, finding->type) && admits(at, from_ns))
			fire(at, to_ns, (struct firing){ .since_ns = from_ns, .finding = finding });
	}
}

void rules_on_memory(struct rules *rules, uint64_t serial, const struct memory_reading *reading,
		     uint64_t heap_limit, uint64_t time_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_get(&rules->subjects, serial);
	if (subject && reading->basis)
		subject->heap = (struct heap_use){ reading->owners[OWNER_GC_HEAP], heap_limit };
	for (size_t i = 0; subject && i < rules->list.count; i++) {
		struct pairing at = pair(rules, subject, i);
		const struct condition *when = &at.rule->when;
		if (!at.progress->matches || when->kind != WHEN_MEMORY)
			continue;
		bool above = memory_is_above(&when->memory, reading, subject->heap);
		at.progress->since_ns = above ? at.progress->since_ns ?: time_ns : 0;
		at.progress->spent &= above;
		if (!above || at.progress->spent ||
		    time_ns - at.progress->since_ns < when->for_ns || !admits(at, time_ns))
			continue;
		scoped_buffer struct buffer sentence = { 0 };
		memory_append_cause(&sentence, reading, subject->heap);
		fire(at, time_ns,
		     (struct firing){ .memory = reading, .sentence = buffer_text(&sentence) });
		at.progress->spent = at.progress->busy;
	}
}

void rules_on_exit(struct rules *rules, uint64_t serial, const struct exit_status *status,
		   uint64_t time_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_get(&rules->subjects, serial);
	if (!subject || subject->ended)
		return;
	subject->ended = true;
	scoped_buffer struct buffer sentence = { 0 };
	exit_append_cause(&sentence, status);
	for (size_t i = 0; i < rules->list.count; i++) {
		struct pairing at = pair(rules, subject, i);
		if (at.progress->matches && at.rule->when.kind == WHEN_PROCESS_EXIT &&
		    exit_is_chosen(&at.rule->when.exit, status) && admits(at, time_ns))
			fire(at, time_ns,
			     (struct firing){ .exit = status, .sentence = buffer_text(&sentence) });
	}
}

// Returns when it is next due.
static uint64_t advance_schedule(struct pairing at, uint64_t now_ns)
{
	struct progress *progress = at.progress;
	uint64_t period_ns = at.rule->when.window_ns;
	// A turn that finds the last one still running waits for it.
	if (!progress->matches || progress->busy)
		return UINT64_MAX;
	uint64_t periods = sub_or_zero(now_ns, progress->since_ns) / period_ns;
	if (periods && now_ns >= progress->rested_until_ns) {
		progress->since_ns += periods * period_ns;
		if (admits(at, now_ns))
			fire(at, now_ns, (struct firing){ 0 });
	}
	return max_u64(progress->since_ns + period_ns, progress->rested_until_ns);
}

uint64_t rules_advance(struct rules *rules, uint64_t now_ns)
{
	SCOPED_LOCK(&rules->lock);
	uint64_t due_ns = UINT64_MAX;
	for (size_t i = 0; i < rules->list.count; i++) {
		if (rules->list.items[i].when.kind != WHEN_SCHEDULE)
			continue;
		map_for_each(slot, &rules->subjects)
			due_ns = min_u64(due_ns,
					 advance_schedule(pair(rules, slot->value, i), now_ns));
	}
	return due_ns;
}

void rules_refund(struct rules *rules, const char *rule, uint64_t serial, uint64_t time_ns)
{
	SCOPED_LOCK(&rules->lock);
	size_t index = index_of(&rules->list, rule);
	if (index == rules->list.count)
		return;
	recent_remove(&rules->usage[index].firings, time_ns);
	struct watched *subject = map_get(&rules->subjects, serial);
	if (subject)
		recent_remove(&subject->progress[index].usage.firings, time_ns);
}

void rules_finish(struct rules *rules, const char *rule, uint64_t serial, uint64_t now_ns)
{
	SCOPED_LOCK(&rules->lock);
	struct watched *subject = map_get(&rules->subjects, serial);
	size_t index = index_of(&rules->list, rule);
	if (!subject || index == rules->list.count)
		return;
	subject->progress[index].busy = false;
	subject->progress[index].rested_until_ns = now_ns;
}

const char *firing_sentence(const struct firing *firing)
{
	return firing->episode	 ? firing->episode->sentence
	       : firing->finding ? firing->finding->sentence
				 : firing->sentence;
}

void firing_put_cause(struct json *json, const struct firing *firing)
{
	const struct condition *when = &firing->rule->when;
	json_put_text(json, "condition", when->title);
	if (firing_sentence(firing))
		json_put_text(json, "explanation", firing_sentence(firing));
	if (firing->finding) {
		finding_put_json(json, "finding", firing->finding);
	} else if (firing->episode) {
		firing->episode->type->put_json(json, firing->episode->type->noun, firing->episode,
						false);
	} else if (firing->memory) {
		memory_put_cause(json, firing->memory);
	} else if (firing->exit) {
		exit_status_put_members(json, firing->exit);
	} else if (firing->counter) {
		json_put_text(json, "provider", when->provider);
		json_put_text(json, "name", when->name);
		json_put_real(json, "value", firing->counter->value);
	} else if (firing->event) {
		// Its fields are left out: they may be secret, and summaries are not encrypted.
		json_put_text(json, "provider", firing->event->provider);
		json_put_text(json, "name", firing->event->name);
	}
}

static void describe(struct json *json, const struct rule *rule, const struct usage *usage,
		     bool busy, bool limited, uint64_t now_ns)
{
	static const char *const states[][2] = {
		{ "Running", "This rule is waiting for its condition." },
		{ "Throttled", "This rule has reached its limit for now." },
		{ "Finished", "This rule has reached its limit for good." },
		{ "ActionExecuting", "This rule has fired, and its actions are running." },
	};
	const char *const *state = states[busy ? 3 : limited * (rule->limit.per_ns ? 1 : 2)];
	unsigned days = (unsigned)(rule->limit.per_ns / NS_PER_S / 86400);
	unsigned rest = (unsigned)(rule->limit.per_ns / NS_PER_S % 86400);
	// As .NET writes a TimeSpan.
	scoped_free char *window = must_format("%.0u%s%02u:%02u:%02u", days, days ? "." : "",
					       rest / 3600, rest / 60 % 60, rest % 60);
	json_put_text(json, "state", state[0]);
	json_put_text(json, "stateReason", state[1]);
	json_put_number(json, "lifetimeOccurrences", usage->fired);
	json_put_number(json, "slidingWindowOccurrences",
			recent_within(&usage->firings, rule->limit.per_ns, now_ns));
	json_put_number(json, "actionCountLimit", rule->limit.count);
	json_put_text(json, "actionCountSlidingWindowDurationLimit", days || rest ? window : NULL);
	json_put_number(json, "throttledOccurrences", usage->limited);
}

bool rules_describe(struct json *json, struct rules *rules, uint32_t pid, const char *name,
		    uint64_t now_ns)
{
	SCOPED_LOCK(&rules->lock);
	for (size_t i = 0; i < rules->list.count; i++) {
		const struct rule *rule = &rules->list.items[i];
		const struct usage *own = NULL;
		bool busy = false;
		map_for_each_value(const struct watched, subject, &rules->subjects) {
			if ((pid && subject->process.pid != pid) || !subject->progress[i].matches)
				continue;
			busy |= subject->progress[i].busy;
			own = &subject->progress[i].usage;
		}
		if ((pid && !own) || (*name && strcmp(name, rule->name) != 0))
			continue;
		const struct usage *usage = pid ? own : &rules->usage[i];
		bool limited = rule->limit.each_process
				       ? pid && is_limited(&rule->limit, usage, now_ns)
				       : is_limited(&rule->limit, &rules->usage[i], now_ns);
		if (!*name)
			json_open(json, rule->name, '{');
		describe(json, rule, usage, busy, limited, now_ns);
		json_close(json, *name ? "" : "}");
	}
	return json->has_member;
}

void rules_append_metrics(struct rules *rules, struct buffer *out)
{
	static const char *const metrics[][2] = {
		{ "braid_rule_firings_total", "Times that a rule fired." },
		{ "braid_rule_limited_total", "Times that a rule's limit kept it from firing." },
	};
	SCOPED_LOCK(&rules->lock);
	for (size_t k = 0; k < ARRAY_SIZE(metrics); k++) {
		metric_append_header(out, metrics[k][0], "counter", metrics[k][1]);
		for (size_t i = 0; i < rules->list.count; i++)
			buffer_printf(out, "%s{rule=\"%s\"} %" PRIu64 "\n", metrics[k][0],
				      rules->list.items[i].name,
				      k ? rules->usage[i].limited : rules->usage[i].fired);
	}
}
