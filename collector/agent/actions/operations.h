// The actions that are running or have lately ended, whether a rule or a client asked for them.
// Any thread may use the table.
#pragma once

#include <stdatomic.h>

#include "collector/agent/artifacts/artifacts.h"
#include "collector/agent/rules/rule.h"

#define OPERATIONS_KEPT 100 // Of those that have ended.
#define GUID_TEXT_SIZE 37

enum operation_state {
	OPERATION_STARTING,
	OPERATION_RUNNING,
	OPERATION_SUCCEEDED,
	OPERATION_FAILED,
	OPERATION_CANCELLED,
};

struct operations;

struct operation_request {
	const struct action *action; // Must last until the operation has ended.
	uint32_t pid; // 0 for the whole node.
	const char *process_name, *process_uid;
	const char *rule; // NULL if a client asked.
	const char *tags; // "a,b", or NULL.
	bool stored; // The result becomes an artifact; else a client downloads the draft.
};

// Counted by references.
struct operation {
	char id[GUID_TEXT_SIZE];
	atomic_bool stopping; // End early, and keep what there is.
	atomic_bool cancelled; // Set with `stopping`: and keep nothing.
	// For whoever runs it to fill in, before operation_end.
	struct artifact artifact;
	char *draft; // The file is removed with the last reference.
	bool unsaved; // It failed because of the output directory.
	// These may be read once the state says so.
	_Atomic enum operation_state state;
	char *problem;
};

// Traces, dumps and counters run `max_heavy` at a time for clients, and as many for rules, but
// only one dump. Clients may have as many snapshots beside those.
struct operations *operations_create(struct artifacts *artifacts, uint64_t max_heavy);
void operations_destroy(struct operations *operations); // Accepts NULL.
void operations_set_limit(struct operations *operations, uint64_t max_heavy); // Ends none.

// NULL if a client has too many under way.
struct operation *operations_add(struct operations *operations,
				 const struct operation_request *request);
struct operation *operation_retain(struct operation *operation);
void operation_release(struct operation *operation); // Accepts NULL.

// For whoever runs it.
// False if it was stopped first, or the deadline has passed. May be repeated.
bool operation_await_turn(struct operation *operation, uint64_t deadline_ns);
void operation_set_running(struct operation *operation);
void operation_sleep_until(struct operation *operation, uint64_t deadline_ns); // Or until stopped.
void operation_end(struct operation *operation, struct error *taken);

// Waits until the state is beyond `state`, or the deadline. Returns the state.
enum operation_state operation_wait(struct operation *operation, enum operation_state state,
				    uint64_t deadline_ns);
void operation_stop(struct operation *operation, bool cancel);
// Stops the `enable` actions in a process that name one of these providers, or all for NULL.
void operations_stop_enabled(struct operations *operations, uint32_t pid,
			     const struct provider_list *providers);
void operations_stop_all(struct operations *operations); // Also those that are added later.

struct operation *operations_find(struct operations *operations, const char *id); // A reference.
// Members with dotnet-monitor's keys. True if it has made an artifact.
bool operation_describe(struct json *json, struct operation *operation);
// An element for each that has the pid, uid, name and tags of `like`, where that has any.
void operations_describe(struct json *json, struct operations *operations,
			 const struct operation_request *like);
bool tags_include(const char *tags, const char *wanted); // All of them.
void operations_append_metrics(struct operations *operations, struct buffer *out);

// As .NET prints the bytes of a Guid.
void guid_format(const uint8_t bytes[16], char text[GUID_TEXT_SIZE]);
