// Runs actions, each firing or request on a thread of its own. Any thread may start one, and
// starting never blocks.
#pragma once

#include "collector/agent/actions/operations.h"
#include "collector/agent/agent.h"
#include "collector/agent/rules/engine.h"

#define JOBS_MAX 256 // Of those that only take snapshots, and as many of the others.

// The process that an action is about. Its strings are its own, and NULL where unknown.
struct subject {
	uint32_t pid; // 0 for the whole node.
	char *name, *uid;
	struct pod *pod;
};

void subject_deinit(struct subject *subject);

struct jobs *jobs_create(struct agent *agent);
void jobs_finish(struct jobs *jobs); // Waits for all, and starts no more. Accepts NULL.
void jobs_destroy(struct jobs *jobs); // Accepts NULL.

// Runs the rule's actions one after the other, then calls rules_finish. False if it cannot.
bool jobs_start_firing(struct jobs *jobs, const struct firing *firing);
// Runs one action for a client. It takes what `action` and `subject` own, and leaves them empty.
// Returns a reference, or NULL if too much is under way.
struct operation *jobs_start_request(struct jobs *jobs, struct action *action,
				     struct subject *subject, const char *tags, bool stored);
