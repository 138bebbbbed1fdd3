// The tracepoints that runtimes write to, and the perf rings behind them. One thread at a time.
//
// Records do not name their provider, so each provider has a tracepoint. The events of the GC
// have two more, whose rings are their own, so that a flood of other events cannot crowd them out.
#pragma once

#include <poll.h>

#include "collector/diagnostics/ipc_message.h"
#include "collector/platform/perf/ring.h"

struct user_event_rings;

enum ring_kind {
	RING_GC,
	RING_OTHER,
	RING_KINDS
};

// The samples have PERF_SAMPLE_TID, _TIME, _CALLCHAIN and _RAW.
struct ring_visitor {
	void (*sample)(void *context, enum ring_kind kind, uint16_t cpu, struct cursor *body);
	void (*lost)(void *context, enum ring_kind kind, uint64_t count);
	void *context;
};

struct error *user_event_rings_create(const struct provider_list *providers, bool stacks,
				      size_t other_ring_size, size_t gc_ring_size,
				      struct user_event_rings **out);
void user_event_rings_destroy(struct user_event_rings *rings); // Accepts NULL.

// One for each provider, in their order.
const struct tracepoint_route *user_event_rings_routes(const struct user_event_rings *rings);
// The index of the provider that writes to a tracepoint, or -1.
int user_event_rings_provider(const struct user_event_rings *rings, uint16_t tracepoint_id);

// Fills RING_KINDS entries for each possible CPU.
void user_event_rings_fill_poll(const struct user_event_rings *rings, struct pollfd *fds);
// The kernel reports a loss only with the next record; `thorough` reads the loss counters anyway.
void user_event_rings_drain(struct user_event_rings *rings, bool thorough,
			    const struct ring_visitor *visitor);
// Opens the rings of CPUs that have come online, after draining what they held before.
void user_event_rings_follow_cpus(struct user_event_rings *rings,
				  const struct ring_visitor *visitor);
