// Decides when rules fire. It does no I/O and reads no clock: every time is passed in, on the
// trace's clock. Any thread may use it. Processes are known by their serial in the model.
#pragma once

#include "collector/agent/config/config.h"

struct rules;

// Borrowed for the length of the call.
struct firing {
	struct agent_config *config; // Retain it to keep `rule`.
	const struct rule *rule;
	const struct process *process; // Its names and pod.
	uint64_t since_ns, time_ns; // When the cause began and ended.
	// At most one of these is set.
	const struct episode *episode;
	const struct counter_value *counter;
	const struct nettrace_type *event;
	const struct finding *finding;
	const struct memory_reading *memory;
	const struct exit_status *exit;
	const char *sentence; // For the last two conditions, whose exit may be unknown.
};

const char *firing_sentence(const struct firing *firing); // Or NULL.
void firing_put_cause(struct json *json, const struct firing *firing); // "condition", and more.

// These must be quick, and must not call back.
struct rule_hooks {
	// False if the actions could not be started. Else the rule does not fire again for that
	// process until rules_finish.
	bool (*fire)(void *context, const struct firing *firing);
	// Optional. The providers that a process's conditions need may have changed, also to none.
	void (*listen)(void *context, uint32_t pid, const struct provider_list *events,
		       const struct provider_list *counters);
	void *context;
};

struct rules *rules_create(const struct rule_hooks *hooks);
void rules_destroy(struct rules *rules); // Accepts NULL.
// Retains the configuration. A rule that is unchanged keeps its state, and one that keeps its name
// what it has used of its limit.
void rules_configure(struct rules *rules, struct agent_config *config, uint64_t now_ns);

struct agent_config *rules_config(struct rules *rules); // A reference to the latest.

// Call it again when the process's name or pod changes. `is_new` if it started during the trace.
void rules_track(struct rules *rules, const struct process *process, bool is_new, uint64_t now_ns);
void rules_forget(struct rules *rules, uint64_t serial);

void rules_on_episode(struct rules *rules, const struct episode *episode);
void rules_on_counter(struct rules *rules, uint64_t serial, const struct counter_value *counter,
		      uint64_t time_ns);
void rules_on_event(struct rules *rules, uint64_t serial, const struct nettrace_type *type,
		    uint64_t time_ns);
// One that was made in that stretch of time.
void rules_on_finding(struct rules *rules, const struct finding *finding, uint64_t from_ns,
		      uint64_t to_ns);
void rules_on_memory(struct rules *rules, uint64_t serial, const struct memory_reading *reading,
		     uint64_t heap_limit, uint64_t time_ns);
// Only the first call for a process counts. `status` is NULL if it is not known.
void rules_on_exit(struct rules *rules, uint64_t serial, const struct exit_status *status,
		   uint64_t time_ns);
// Returns when a schedule is next due, or UINT64_MAX.
uint64_t rules_advance(struct rules *rules, uint64_t now_ns);
// The actions of a firing have ended. What happened before now_ns, such as the GC of a heap dump,
// will not fire that rule again.
void rules_finish(struct rules *rules, const char *rule, uint64_t serial, uint64_t now_ns);
// Before rules_finish: the firing of that time came to nothing, and does not count in the limit.
void rules_refund(struct rules *rules, const char *rule, uint64_t serial, uint64_t time_ns);

// The state of rules for one process, or for pid 0 the node, with dotnet-monitor's keys: a member
// for each, or with a `name` the members of that one. A process has only the rules whose filter
// it matches. False if there is none.
bool rules_describe(struct json *json, struct rules *rules, uint32_t pid, const char *name,
		    uint64_t now_ns);
void rules_append_metrics(struct rules *rules, struct buffer *out);
