// What to ask of a runtime, given what the user asked for; and which of the answers are the user's.
#pragma once

#include "collector/diagnostics/buffer_budget.h"
#include "collector/record/config.h"
#include "collector/record/schema.h"

// Whether a session with these providers gets events of this type.
bool providers_select(const struct provider_list *providers, const struct schema *schema);
// The same for the session that the event came by. Keywords and levels are checked only for the CLR
// provider, which we widen ourselves; the runtime has applied those of the others.
bool providers_keep(const struct provider_list *providers, const struct schema *schema);

bool providers_give_gcs(const struct provider_list *providers);

// What a session with these providers needs its buffer for.
enum buffer_use providers_buffer_use(const struct provider_list *providers);

// Whether frames will need names.
bool plan_needs_names(const struct recording_config *config);

// Whether this is a rundown's event about a module, and the trace needs it. TraceEvent prefers
// method events to our symbols, and calls their modules "ManagedModule" unless it is told better.
bool plan_keeps_rundown_module(const struct provider_list *providers, const struct schema *schema);

#define FIRST_VERSION_WITH_FILTERS 10 // Of .NET; also the first with user_events.

struct session_plan {
	struct provider_list streamed, by_user_events; // Either may be empty.
	struct provider_list names; // For a further stream, if the names of code need one.
	// For a further stream, if others could crowd the GC's events out of `streamed`. An event
	// that both select counts as this one's.
	struct provider_list gc;
	struct provider_list requests; // For a further stream, which takes no stacks.
	bool gc_joins; // They are on, at the user's wish or at ours.
	bool stacks;
	enum buffer_use use; // Of `streamed`.
};

// `can_filter` is for runtimes that filter by id; `way` is SESSION_STREAM if they cannot, or the
// kernel has no user_events.
void session_plan_init(struct session_plan *plan, const struct recording_config *config,
		       bool can_filter, enum session_choice way);
// The streams, `gc` and `streamed`, that bring what a plan for SESSION_AUTO has by user_events.
void session_plan_init_replacement(struct session_plan *plan,
				   const struct recording_config *config);
void session_plan_deinit(struct session_plan *plan);

// Takes a keyword of frequent_events.h out of a session: of what the runtime is `asked` for, and of
// what is `claimed` for the trace.
void plan_take_out(struct provider_list *asked, struct provider_list *claimed, uint64_t keyword,
		   bool can_filter);
// What to ask for in a session for that keyword alone. With `only_to_count`, the least that will
// do.
void plan_frequent_session(struct provider_list *asked, const struct provider *clr, bool can_filter,
			   bool only_to_count);

// Ids of the events that tell of a collection, and of the one whose stack shows who caused it.
extern const uint32_t plan_gc_ids[], plan_gc_trigger_id;
extern const size_t plan_gc_id_count;
