// What the parts of the pause analyser share.
#pragma once

#include "collector/analysis/durations.h"
#include "collector/analysis/gc/path.h"
#include "collector/clr/dynamic.h"

// A stack that was seen while threads were being suspended.
struct sighting {
	uint64_t time_ns;
	uint32_t tid, frame_count;
	size_t first_frame;
};

// A pause from its first event until it has been handed over.
struct suspension {
	struct pause pause;
	struct gc_process *owner;
	struct phases phases; // A time is 0 until its event has come.
	uint32_t reason; // The runtime's.
	bool native; // We recorded it ourselves, beside whatever the configuration says.
	uint64_t unwatched_ns; // Of the pause, in which switches were lost.
	uint64_t held_until_ns; // It waits for the end of its background GC.
	size_t dynamic_bytes;
	size_t counted_bytes; // Its part of `queue_bytes`.
	ARRAY(struct sighting) sightings;
	ARRAY(uint64_t) frames;
	struct suspension *next;
};

#define OFFENDER_COUNT 16

// A culprit over all pauses, for advice.
struct offender {
	char *name;
	uint64_t ns, quota_us, period_us;
};

struct gc_process {
	struct pause_process identity;
	uint32_t info_version;
	bool is_dotnet;
	bool signals_seen; // They need BPF, and a runtime can be told not to send them.
	uint64_t from_ns, exit_ns;
	uint64_t first_switch_ns, last_switch_ns; // 0 before the first.
	size_t suspensions; // That refer to it.

	struct suspension *open; // Several threads may be waiting to suspend.
	struct suspension *holder; // The open one that has the others stopped.
	struct suspension *last_gc, *ending; // Until they are handed over.
	ARRAY(struct dynamic_event) stray_dynamic; // For the next GC.
	size_t stray_dynamic_bytes;
	struct {
		bool running;
		uint32_t gc;
		const char *reason;
		struct suspension *final_pause; // Until it is handed over.
	} background;

	struct pause_summary summary;
	struct durations durations;
	struct offender offenders[CAUSE_COUNT][OFFENDER_COUNT]; // The worst is first.
	uint32_t most_heaps_throttled;
	bool quotas_unseen;
};

// Lost events.
struct gap {
	struct interval when;
	uint32_t pid; // 0 for any.
	bool of_switches;
};

struct pauses {
	struct trace *trace;
	struct pauses_options options;
	struct gc_schema *default_schema;
	struct map processes; // By pid.
	ARRAY(struct gc_process *) retired;
	ARRAY(struct gap) gaps; // Those that a pause which has not ended may overlap.
	uint64_t next_sweep_ns;
	uint64_t cut_ns; // 0 unless pauses_cut was called.

	// Ended suspensions in order of their ends; those before `unexplained` are only being held.
	struct suspension *queue, **queue_end, *unexplained;
	size_t queue_bytes;
	uint64_t next_due_ns;
	size_t in_need_of_log, suspending; // Counts of suspensions.

	size_t duration_bytes; // Of all that were ever kept exactly.

	// What the bounds on memory have cost.
	struct interval handed_early; // Spans the pauses that could not wait for news of losses.
	uint64_t losses_too_late, dropped_dynamic_events;

	struct sched_history log;
	struct thread_states states;
	struct path path;
};

// gc_processes.c
struct gc_process *gc_process_of(struct pauses *pauses, const struct record *record);
// The same, for a record which shows that the process runs .NET.
struct gc_process *dotnet_process_of(struct pauses *pauses, const struct record *record);
// Brings the names up to date. False if the process is no longer in the model.
bool gc_process_refresh(struct pauses *pauses, struct gc_process *process);
void gc_processes_sweep(struct pauses *pauses, uint64_t time_ns);
void gc_processes_finish(struct pauses *pauses, uint64_t end_ns);
void gc_processes_deinit(struct pauses *pauses);

// pauses.c
// Takes over a suspension that has ended.
void pauses_enqueue(struct pauses *pauses, struct suspension *suspension);
// After one that has ended has grown or shrunk.
void pauses_weigh(struct pauses *pauses, struct suspension *suspension);

// gc_events.c
void gc_events_write(struct pauses *pauses, const struct record *record);
void gc_events_add_stack(struct gc_process *process, const struct record *record);
// Drops the open suspensions that began before a time.
void gc_events_abandon(struct pauses *pauses, struct gc_process *process, uint64_t before_ns);
// Stops holding the last pause of a background GC for that GC's end.
void release_final_pause(struct gc_process *process);

// pause_losses.c
void pause_losses_add(struct pauses *pauses, const struct record *record);
void pause_losses_mark(const struct pauses *pauses, struct suspension *suspension); // As it ends.
void pause_losses_forget(struct pauses *pauses, uint64_t time_ns);

// pause_storage.c
void culprit_deinit(struct culprit *culprit);
size_t suspension_memory(const struct suspension *suspension);
void suspension_destroy(struct suspension *suspension);
void dynamic_event_deinit(struct dynamic_event *event);

// pause_blame.c: fills in the causes and the culprits from the states and the path.
void pause_blame(struct pauses *pauses, struct suspension *suspension);
// Where switches were lost, their absence shows nothing: that much time becomes unknown.
void pause_doubt(struct pause *pause, uint64_t unwatched_ns);

// pause_picture.c
void pause_draw(struct pause *pause, const struct thread_states *states, const struct model *model);
char *holder_name(const struct model *model, struct holder holder);

// pause_words.c
char *pause_sentence(const struct pause *pause);
const char *culprit_method(const struct culprit *culprit); // Or NULL.
void gc_process_advise(struct gc_process *process);

// pause_summary.c
void gc_process_count(struct pauses *pauses, struct gc_process *process, const struct pause *pause);
void gc_process_summarize(struct gc_process *process, uint64_t end_ns);
