// An analysis reads records, and yields episodes, profiles, findings and metrics. The outputs and
// the agent loop over the table of analyses; docs/contributing.md shows how to add one.
#pragma once

#include "collector/analysis/episode.h"
#include "collector/analysis/finding.h"
#include "collector/analysis/measure.h"
#include "collector/record/sink.h"

// A family of /metrics, with a series for each application.
struct metric {
	const char *name, *help;
	bool gauge; // A value replaces the process's last one, where a counter's is added.
	const char *label; // Or NULL.
	const char *const *label_values; // Those that start at 0, ending with NULL; or NULL.
	bool seconds; // Values are given in nanoseconds, and shown in seconds.
};

// What a run gives to its analyses. Only those run that yield something for which it has a taker.
struct analysis_context {
	struct trace *trace;
	const struct analysis
		*only; // If not NULL, this runs, and no other but the one that it watches.
	bool endless; // Bounds memory: the dead are forgotten.
	bool prompt; // Treats a file as live: for a pipe.
	uint64_t lanes_from_ns; // Episodes at least this long get lanes; 0 gives none any.
	bool paths; // Those that are `by_route` get their critical paths.
	const void *options; // For `only`, as its header describes them; or NULL.

	// Each may be NULL. Calls borrow their arguments.
	struct profile *profile;
	void (*on_episode)(void *taker, const struct episode *episode);
	void (*on_finding)(void *taker, const struct finding *finding); // Needs the profile.
	// A remark on all of a process's episodes of a type.
	void (*on_remark)(void *taker, const struct episode_type *type,
			  const struct episode_process *process, const char *text);
	void (*on_metric)(void *taker, const struct metric *metric, uint64_t process_serial,
			  const char *label, uint64_t value);
	void *taker;

	// Set by the run if an analysis watches another. It takes an episode as soon as it is
	// explained, which may be long before it is yielded.
	void (*preview)(const struct analysis_context *context, const struct episode *episode);
};

struct analysis {
	const char *name;
	const char *presets; // Those of --profile that record what it needs.
	uint64_t kinds; // A bit for each enum record_kind that `write` is to see.

	// What it yields. The lists end with a zeroed entry, and each may be NULL.
	const struct episode_type *episodes;
	const struct measure *measures;
	const struct metric *metrics;
	const struct finding_type *findings;
	bool gives_routes; // To the weights of a profile.
	const char *watches; // The name of one whose episodes `see_episode` gets; or NULL.

	// As a sink's, and all but `write` are optional. Without `create`, the state is the
	// context.
	void *(*create)(const struct analysis_context *context);
	struct error *(*write)(void *state, const struct record *record);
	void (*see_episode)(void *state, const struct episode *episode);
	void (*advance)(void *state, uint64_t time_ns);
	void (*finish)(void *state, uint64_t end_ns);
	void (*conclude)(void *state); // Yields findings, once the profile is finished.
	// Takes over what is still under way from a run that has finished.
	void (*inherit)(void *state, void *earlier_state);
	void (*destroy)(void *state);
};

static inline void yield_metric(const struct analysis_context *context, const struct metric *metric,
				uint64_t process_serial, const char *label, uint64_t value)
{
	if (context->on_metric)
		context->on_metric(context->taker, metric, process_serial, label, value);
}

#define MAX_ANALYSES 16
extern const struct analysis *const analysis_table[]; // Ends with NULL.

#define for_each_analysis(item)                                                                  \
	for (const struct analysis *const *entry_ = analysis_table, *(item); ((item) = *entry_); \
	     entry_++)

const struct measure *measure_named(const char *name); // Or by its alias. NULL if there is none.

// A sink that runs the analyses. It copies the context; what that points to must outlive it.
struct sink *analyses_create(const struct analysis_context *context);
void *analyses_only_state(struct sink *analyses); // That of `only`, for a view of its own.
void *analyses_state_of(struct sink *analyses, const struct analysis *type); // NULL unless it runs.
// For a new run with the same takers, which goes on where `earlier` has finished.
void analyses_inherit(struct sink *analyses, struct sink *earlier);

#define for_each_finding_type(type)                                                               \
	for_each_analysis(analysis_)                                                              \
		for (const struct finding_type *type = analysis_->findings; (type) && (type)->id; \
		     (type)++)
