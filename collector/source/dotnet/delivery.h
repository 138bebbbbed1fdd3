// Decides what becomes of each event of one session: whether it names code, and whether it goes
// into the trace. One thread at a time.
#pragma once

#include "collector/clr/request_events.h"
#include "collector/source/dotnet/internal.h"

// The decision for one type of event.
struct route {
	const struct schema *schema;
	uint32_t claims_version;
	bool names_code, is_counter;
	bool for_requests;
	struct frequent_kind *frequent; // Or NULL.
	bool counts;
	enum request_event to_redact;
	uint64_t from_ns, until_ns; // Events outside this are unwanted, or come by another session.
	uint64_t window_from_ns, window_until_ns; // Events within this come by another, too.
	uint64_t suppressed_from_ns, suppressed_until_ns;
};

struct delivery {
	struct runtime *runtime;
	uint64_t claim;
	bool local_tids; // Tids are those of the process's own PID namespace, as in streams.
	struct map routes; // By the index of the schema.
	struct buffer redacted;
	bool warned_of_spec;
};

void delivery_deinit(struct delivery *delivery);
// It lives as long as the delivery. NULL if the type cannot be registered.
struct route *delivery_route(struct delivery *delivery, const struct nettrace_type *type,
			     enum origin origin);
// Whether events from that time on are unwanted, so that dropping them is no loss.
bool delivery_is_over(const struct delivery *delivery, uint64_t time_ns);
// Fills in the record's schema and translates its tid.
void delivery_push(struct delivery *delivery, struct route *route, struct merger_input *input,
		   struct record *record);
// Whether a runtime has sent this EventCounter, which then needs no meter. Takes the source's lock.
bool delivery_has_seen_counter(void *context, const char *provider, const char *name);
