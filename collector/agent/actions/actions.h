// What each action does. They block, and run on the threads of jobs.
#pragma once

#include "collector/agent/actions/jobs.h"
#include "collector/store/flight/flight.h"

struct task {
	struct agent *agent;
	struct agent_config *config; // As it was when the job began. It holds the rule.
	const struct action *action;
	struct operation *operation;
	const struct subject *subject;
	const struct rule *rule; // NULL if a client asked.
	char *cause_json; // Indented for its place in the summary.
	uint64_t time_ns; // Of the cause.
	const struct flight_claim *claim; // Keeps the cause in the ring for a snapshot.
	uint64_t previous_end_ns; // Of the action before it, or 0.
	bool stored; // The result becomes an artifact; else it stays the operation's draft.
};

struct error *action_perform(const struct task *task);

struct error *task_open_draft(const struct task *task, struct output **output);
struct nettrace_sink_options task_wrapping(const struct task *task);

struct summary {
	struct json json; // An open object.
	struct buffer *lack; // In words, what a snapshot should hold and does not.
};

// The actions that make a file. Each writes to the operation's draft, and may add to the summary.
typedef struct error *capture_function(const struct task *task, struct summary *summary);
capture_function capture_snapshot, capture_trace, capture_gcdump, capture_coredump, capture_stacks,
	capture_counters;

extern const struct file_action {
	capture_function *capture;
	const char *ending;
} file_actions[]; // By action_kind.
