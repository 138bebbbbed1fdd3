// One rule of the configuration. docs/rules.md describes each key.
#pragma once

#include "collector/agent/config/setting.h"
#include "collector/agent/rules/memory.h"
#include "collector/analysis/analysis.h"
#include "collector/clr/counters.h"
#include "collector/diagnostics/dumps/coredump.h"

#define RULE_MAX_COUNT 1000 // Of a limit and of `more_than`, whose times are remembered.
#define FINDING_WINDOW_NS (10 * NS_PER_S)

// What is NULL or empty matches everything.
struct filter {
	const char *process, *namespace_name, *container;
	struct label_list labels;
};

enum condition_kind {
	WHEN_COUNTER,
	WHEN_EVENT,
	WHEN_PROCESS_START,
	WHEN_SCHEDULE,
	WHEN_FINDING,
	WHEN_MEMORY,
	WHEN_PROCESS_EXIT,
	WHEN_EPISODE, // One of the conditions that the analyses offer.
};

struct condition {
	enum condition_kind kind;
	const char *title; // As users write it.
	const struct episode_type *episodes;
	const struct episode_condition *test;
	uint64_t longer_than_ns;
	const char *route; // A pattern, or NULL.
	unsigned verdicts; // A bit for each enum cause; 0 is any.
	uint64_t count;
	uint64_t window_ns; // `within` or `every`.
	uint64_t for_ns;
	const char *provider, *name;
	const char *provider_as_written; // Of a counter; it may have a prefix.
	double above, below; // Infinite where not given.
	struct provider_list providers; // Of an event, or that findings or requests need.
	ARRAY(const struct finding_type *) findings; // None is any.
	unsigned severity; // The least, of enum severity.
	struct memory_bound memory;
	struct exit_choice exit;
};

enum action_kind {
	ACTION_SNAPSHOT,
	ACTION_ENABLE,
	ACTION_DISABLE,
	ACTION_TRACE,
	ACTION_GCDUMP,
	ACTION_COREDUMP,
	ACTION_STACKS,
	ACTION_COUNTERS, // Only through the HTTP API.
};

struct action {
	enum action_kind kind;
	uint64_t duration_ns; // `after` or `for`.
	struct recording_config events; // It has no target.
	enum coredump_type dump_type;
	struct counter_selection counters;
};

struct rule {
	const char *name;
	struct filter filter;
	struct condition when;
	ARRAY(struct action) actions;
	struct rate_limit {
		uint64_t count, per_ns; // A count of 0 is no limit.
		bool each_process;
	} limit;
	size_t line;
	json_t *as_written;
};

struct rule_list {
	struct rule *items;
	size_t count, capacity;
};

setting_reader rule_list_add; // After an error too, what it has read is in the list.
void rule_list_deinit(struct rule_list *rules);
setting_reader setting_presets; // Adds to a struct recording_config.
setting_reader setting_providers; // Adds to a struct provider_list.

const char *action_name(enum action_kind kind);
// Adds the counter that a condition looks at, if any.
struct error *condition_select_counter(const struct condition *when,
				       struct counter_selection *selection);
// Adds the presets that a condition's findings or its summary need.
void condition_add_presets(const struct condition *when, struct recording_config *config);
struct action action_with_defaults(enum action_kind kind);
void action_deinit(struct action *action);

bool filter_needs_pod(const struct filter *filter);
bool filter_matches_pod(const struct filter *filter, const struct pod *pod); // Accepts NULL.
bool filter_matches(const struct filter *filter, const struct process *process);
