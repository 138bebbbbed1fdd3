// Finds and explains the runtime's pauses in a run of records: docs/internals.md has the method.
//
// Live, a pause comes about 200 ms of trace time after its end; `background_end` comes once its GC
// has ended, and later pauses may overtake it. From a file they come in order, and 30 s late, so
// that losses which are noticed late still flag them; sooner if those that wait would take too much
// memory. Summaries come at the finish, by pid; when `endless`, also for a process that is being
// forgotten, and their percentiles cover the last 1,024 pauses.
#pragma once

#include "collector/analysis/analysis.h"
#include "collector/analysis/gc/collection.h"
#include "collector/analysis/gc/trigger.h"

enum pause_kind {
	PAUSE_BLOCKING,
	PAUSE_FOREGROUND,
	PAUSE_BACKGROUND_START,
	PAUSE_BACKGROUND_END,
	PAUSE_NOT_GC, // Only with `all_suspensions`.
};

// How the critical path was found.
enum pause_path {
	PATH_NONE, // There is no scheduler data, and all time is unknown.
	PATH_SINGLE, // One GC thread at a time.
	PATH_JOINS, // Server GC, by its GCJoin events.
	PATH_INFERRED, // Server GC, by who woke whom.
};

struct dynamic_event {
	uint64_t time_ns;
	char *name;
	struct buffer payload;
	char *fields_json; // An object, or NULL if the payload stays raw.
};

// Threads wait so for a background GC, while the others run.
struct allocation_waits {
	uint64_t count, total_ns, max_ns;
};

struct heap_changes {
	uint64_t count, total_ns;
	uint32_t fewest, most;
};

struct pause {
	struct episode episode;
	enum pause_kind kind;
	uint32_t gc, generation; // `gc` is 0 if the GC's start is not in the trace.
	const char *reason; // A constant: of the GC, or of a suspension that is not for one.
	uint64_t suspend_ns, restart_ns;
	enum pause_path path;

	// Sizes are known only in the pause that ends a GC.
	bool has_sizes;
	uint64_t heap_before, heap_after, promoted;
	uint32_t heap_count; // The latest that is known; 0 if none is.
	// An ephemeral GC that ran in the same pause as the start of a background GC, or 0.
	uint32_t ephemeral_gc, ephemeral_generation;
	ARRAY(struct dynamic_event) dynamic;

	struct collection collection;
	enum gc_burden burden;
	enum gc_motive motive;
	struct trigger *trigger; // Or NULL.
	struct allocation_waits waits; // For the GC that it ends.
	uint64_t shortage_ns; // Of its page faults: for lack of memory.
	bool pinned_heap_leads; // The runtime gives one reason for that heap and large objects.
	bool uneven_wait; // Only some of the GC's threads waited for a CPU.
};

// Time without a known cause counts, since without scheduler events that is all of it.
static inline uint64_t pause_work_ns(const struct pause *pause)
{
	return pause->episode.causes_ns[CAUSE_GC_WORK] + pause->episode.causes_ns[CAUSE_UNKNOWN];
}

// Of one process's GC pauses.
struct pause_summary {
	const struct episode_process *process;
	bool recorded; // Else GC events were off, and the figures mean nothing.
	uint64_t pauses, gcs, incomplete, other_suspensions;
	uint64_t total_ns, p50_ns, p99_ns, max_ns;
	bool percentiles_rounded; // To within 0.4%, since there were too many pauses to keep.
	uint64_t observed_ns; // How long its GC events were on.
	uint64_t causes_ns[CAUSE_COUNT];
	uint32_t heap_count;
	uint64_t phases_ns[PHASE_COUNT];
	bool has_phases, waits_recorded;
	uint8_t untimed; // As in a collection.
	struct allocation_waits waits;
	struct heap_changes heap_changes;
	const struct runtime_settings *settings;
	ARRAY(char *) stalls, advice; // Sentences.
	uint64_t unfinished; // Suspensions whose end is not in the trace.
};

static inline double pause_summary_share(const struct pause_summary *summary)
{
	return summary->observed_ns ? (double)summary->total_ns / (double)summary->observed_ns : 0;
}

struct pauses_options {
	const struct gc_schema *schema; // Or NULL: only CommittedUsage is decoded.
	bool all_suspensions;
	void (*on_summary)(void *taker, const struct pause_summary *summary);
};

extern const struct analysis gc_analysis;
extern const struct episode_type pause_type;

static inline const struct pause *pause_of(const struct episode *episode)
{
	return CONTAINER_OF(episode, const struct pause, episode);
}

struct pauses; // The analysis's state.

// From on_episode: makes this pause the last. The summaries then cover the time up to its end.
void pauses_cut(struct pauses *pauses, const struct episode *last);
void pause_summary_put_json(struct json *json, const struct pause_summary *summary);
