// The sessions that a runtime is to get after its first ones: for rules, for actions, and for
// counters that had to wait. The runtime's own thread starts them, so a process that hangs keeps
// only its own requests waiting.
//
// A request is turned on in up to three steps, each a session: events at once, EventCounters when
// the program has started, and meters last, if they are still needed.
#pragma once

#include "collector/source/dotnet/internal.h"

enum request_kind {
	REQUEST_STANDING, // Part of the configuration. If it fails, so does the runtime.
	REQUEST_ADDED, // Someone waits for its outcome.
	REQUEST_EVENTS, // A subscription, which is tried again and again.
	REQUEST_COUNTERS, // The same for counters, which leave the program longer to start.
};

struct request {
	uint64_t handle;
	enum request_kind kind;
	struct provider_list providers;

	// Under the source's lock.
	bool withdrawn, settled;
	struct error *failure; // Of a settled REQUEST_ADDED, for whoever waits.
	uint64_t due_ns;

	// The runtime's thread's.
	struct provider_list events, counters, meters; // What is not yet on.
	uint64_t counting_since_ns;
	unsigned failures;
};

// With the source's lock held.
struct request *requests_add(struct runtime *runtime, enum request_kind kind,
			     const struct provider_list *providers);
struct request *requests_find(const struct runtime *runtime, uint64_t handle);
struct request *requests_find_kind(const struct runtime *runtime, enum request_kind kind);
void requests_withdraw(struct runtime *runtime, struct request *request); // Accepts NULL.
uint64_t requests_due_ns(const struct runtime *runtime);

// Without the lock.
// On the runtime's thread. Takes the request that is most overdue as far as it can go.
struct error *requests_tend(struct runtime *runtime);
void requests_deinit(struct runtime *runtime);
