// What the parts of the pause analyser share.
#pragma once

#include "collector/analysis/durations.h"
#include "collector/analysis/gc/path.h"
#include "collector/analysis/gc/pauses.h"
#include "collector/clr/dynamic.h"

#define SETTLE_NS (200 * NS_PER_MS)
#define MAX_QUEUE_BYTES (12 * MIB)
#define PAUSE_CAUSES (BIT(CAUSE_GC_WORK) | BIT(CAUSE_STRAGGLER) | SCHEDULER_CAUSES)

enum {
	SUSPEND_FOR_GC = 1,
	SUSPEND_FOR_GC_PREPARATION = 6
};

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
	bool new_trigger; // No earlier pause that is still kept has its trigger.
	bool near_missing_gcs; // The numbers of the GCs jumped in it, or right after it.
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

struct pause_tally {
	uint64_t total_ns, max_ns, gcs;
};

struct gc_process {
	struct episode_process identity;
	uint32_t info_version;
	bool signals_seen; // They need BPF, and a runtime can be told not to send them.
	char *cgroup;
	unsigned major_version; // 0 if unknown.
	struct runtime_settings settings;
	uint64_t from_ns, exit_ns;
	uint64_t restated_ns; // When a session was first restated; else 0.
	uint64_t session_ns; // When its GC events were turned on, if the trace shows that.
	bool asked; // A session of ours has its GC events on.
	struct interval heard; // From its runtime's first event to its last.
	bool native; // Its GC events are of our own recording.
	bool gc_seen, background_seen, private_seen;
	size_t suspensions; // That refer to it.

	struct suspension *open; // Several threads may be waiting to suspend.
	struct suspension *holder; // The open one that has the others stopped.
	struct suspension *last_gc, *ending, *last_ended; // Until they are handed over.
	uint32_t highest_gc;
	ARRAY(struct dynamic_event) stray_dynamic; // For the next GC.
	size_t stray_dynamic_bytes;
	struct {
		bool running;
		uint32_t gc;
		const char *reason;
		struct trigger *trigger;
		struct allocation_waits waits; // That ended before its last pause.
		struct suspension *final_pause; // Until it is handed over.
	} background;
	struct trigger *trigger; // The latest.
	bool triggered; // It is of a GC that has yet to start.
	struct marking marking;
	ARRAY(struct waiter {
		uint32_t tid;
		uint64_t since_ns;
	})
	waiters;
	uint64_t preparation_ns; // Suspended since the last GC, perhaps to change the heap count.

	struct pause_summary summary;
	struct durations durations;
	struct offender offenders[CAUSE_COUNT][OFFENDER_COUNT]; // The worst is first.
	struct offender inducers[OFFENDER_COUNT], inducing_calls[OFFENDER_COUNT];
	struct offender allocators[OFFENDER_COUNT], triggers[OFFENDER_COUNT];
	char *worst_sentence;
	uint32_t profile_index; // Plus one; 0 if no findings are wanted of it.
	bool pinned_heap_leads; // Its last full GC freed more there than of large objects.
	struct pause_tally motives[MOTIVE_COUNT], burdens[BURDEN_COUNT], needlessly_blocking;
	struct allocation_waits large_object_waits;
	uint64_t shortage_ns, uneven_wait_ns;
	uint32_t most_heaps_throttled;
	bool quotas_unseen;
};

struct pauses {
	struct trace *trace;
	const struct analysis_context *context;
	struct pauses_options options;
	struct gc_schema *default_schema;
	struct map processes; // By pid.
	ARRAY(struct gc_process *) retired;
	uint64_t next_sweep_ns;
	uint64_t cut_ns; // 0 unless pauses_cut was called.

	// Ended suspensions in order of their ends; those before `unexplained` are only being held.
	struct suspension *queue, **queue_end, *unexplained;
	size_t queue_bytes;
	uint64_t next_due_ns;
	size_t suspending; // Those whose threads have not all stopped.

	size_t duration_bytes; // Of all that were ever kept exactly.

	// What the bounds on memory have cost.
	struct interval handed_early; // Spans the pauses that could not wait for late losses.
	uint64_t losses_too_late, dropped_dynamic_events;

	struct sched_history history; // Each suspension holds it until it is explained.
	struct gc_threads threads;
	struct path path;
};

static inline bool is_overfull(const struct pauses *pauses)
{
	return pauses->queue_bytes > MAX_QUEUE_BYTES;
}

// suspension.c
void suspension_destroy(struct suspension *suspension);
void suspension_unlink(struct pauses *pauses, struct suspension *suspension); // From the open ones.
void suspension_abandon(struct pauses *pauses, struct suspension *suspension);
// Drops the open suspensions that began before a time.
void suspensions_abandon(struct pauses *pauses, struct gc_process *process, uint64_t before_ns);
// Takes over one that has ended.
void suspension_enqueue(struct pauses *pauses, struct suspension *suspension);
// After one that has ended has grown or shrunk.
void suspension_weigh(struct pauses *pauses, struct suspension *suspension);
// Stops holding the last pause of a background GC for that GC's end.
void release_final_pause(struct gc_process *process);
void dynamic_event_deinit(struct dynamic_event *event);

// processes.c
struct gc_process *gc_process_of(struct pauses *pauses, const struct record *record);
// Brings the names up to date. False if the process is no longer in the model.
bool gc_process_refresh(struct pauses *pauses, struct gc_process *process);
void gc_process_add_session(struct pauses *pauses, const struct record *record);
void gc_processes_sweep(struct pauses *pauses, uint64_t time_ns);
void gc_processes_finish(struct pauses *pauses, uint64_t end_ns);
void gc_processes_deinit(struct pauses *pauses);

// events.c
void gc_events_write(struct pauses *pauses, const struct record *record);
void gc_events_add_stack(struct gc_process *process, const struct record *record);

// explain.c
void suspension_explain(struct pauses *pauses, struct suspension *suspension);

// words.c
const char *pause_inducing_call(const struct pause *pause); // For one with a trigger.
char *pause_sentence(const struct pause *pause, const struct runtime_settings *settings);
void say_lack_of_memory(struct buffer *out, const struct runtime_settings *settings);
void gc_process_describe_stalls(struct gc_process *process);

// advice.c
void gc_process_advise(struct gc_process *process);
void say_end_induction(struct buffer *out, const struct gc_process *process);
void say_reuse_large_objects(struct buffer *out, const struct gc_process *process);

// findings.c
extern const struct finding_type gc_findings[];
void gc_process_judge(const struct analysis_context *context, const struct gc_process *process);

// diagnosis.c: sets the burden and the motive.
void pause_diagnose(struct pause *pause, const struct gc_process *process);

// stalls.c
void gc_stalls_write_private(struct pauses *pauses, const struct record *record);
void gc_stalls_set_heap_count(struct pauses *pauses, struct gc_process *process, uint32_t count);

// summary.c
void gc_process_count(struct pauses *pauses, struct gc_process *process, const struct pause *pause);
void gc_process_summarize(struct gc_process *process, uint64_t observed_ns);

// json.c
void pause_put_json(struct json *json, const char *key, const struct episode *episode, bool lanes);

// type.c
enum {
	METRIC_COLLECTIONS,
	METRIC_HEAP_SIZE,
	METRIC_HEAPS,
	METRIC_PHASE_TIME,
	METRIC_WAITS,
	METRIC_WAIT_TIME,
	METRIC_HEAP_CHANGES,
	METRIC_HEAP_CHANGE_TIME,
};
extern const struct metric gc_metrics[];
unsigned pause_count_gcs(const struct episode *episode);
// Fills in what the outputs read of a pause that is complete, and hands it to them.
void pause_yield(const struct analysis_context *context, struct pause *pause);
