// Finds the runtime's pauses in a run of records, and explains each: docs/gc.md has the method.
// Feed it from a sink, live or from a file. One thread only.
#pragma once

#include "collector/model/trace.h"

struct gc_schema;

enum pause_cause {
	CAUSE_GC_WORK,
	CAUSE_THROTTLED,
	CAUSE_RUN_QUEUE,
	CAUSE_STRAGGLER,
	CAUSE_PAGE_FAULTS,
	CAUSE_BLOCKED,
	CAUSE_UNKNOWN,
	CAUSE_COUNT,
};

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

struct pause_frame {
	uint64_t address;
	char *module, *name; // The name is NULL if unknown.
	bool managed;
};

enum culprit_kind {
	CULPRIT_CGROUP,
	CULPRIT_PROCESS,
	CULPRIT_THREAD,
};

struct culprit {
	enum culprit_kind kind;
	enum pause_cause cause;
	uint64_t ns;
	char *name;
	uint32_t pid, tid;
	uint64_t cgroup_id, quota_us, period_us;
	struct pod *pod; // Of a process, or NULL.
	ARRAY(struct pause_frame) stack; // Of a thread, innermost first; empty without samples.
};

struct dynamic_event {
	uint64_t time_ns;
	char *name;
	struct buffer payload;
	char *fields_json; // An object, or NULL if the payload stays raw.
};

enum lane_state {
	STATE_RUNNING,
	STATE_READY, // Waiting for a CPU.
	STATE_THROTTLED,
	STATE_BLOCKED,
	STATE_UNKNOWN,
};

// Times are on the trace's clock, and within the pause.
struct lane_span {
	uint64_t start_ns, end_ns;
	enum lane_state state;
	uint16_t cpu; // Where it ran or waited, or CPU_UNKNOWN.
};

struct pause_lane {
	uint32_t tid;
	char *name;
	bool gc_thread;
	ARRAY(struct lane_span) spans;
};

// Who had a CPU. Stretches that nothing is known of are left out; pid and tid 0 are idle.
struct cpu_span {
	uint64_t start_ns, end_ns;
	uint16_t cpu;
	uint32_t pid, tid;
	char *name; // Of the process.
};

// A stretch of the critical path.
struct path_span {
	uint64_t start_ns, end_ns;
	uint32_t tid;
	enum pause_cause cause;
};

// A process as it was named when it paused. Strings are never NULL.
struct pause_process {
	uint64_t serial;
	uint32_t pid;
	char *name, *host, *container_id;
	struct pod *pod; // Or NULL.
};

struct pause {
	const struct pause_process *process;
	enum pause_kind kind;
	uint32_t gc, generation; // `gc` is 0 if the GC's start is not in the trace.
	const char *reason; // A constant: of the GC, or of a suspension that is not for one.
	bool incomplete; // It overlaps lost events.
	uint64_t start_ns, offset_ns, duration_ns, suspend_ns, restart_ns;

	// Sizes are known only in the pause that ends a GC.
	bool has_sizes;
	uint64_t heap_before, heap_after, promoted;
	uint32_t heap_count; // The latest that is known; 0 if none is.
	// An ephemeral GC that ran in the same pause as the start of a background GC, or 0.
	uint32_t ephemeral_gc, ephemeral_generation;
	ARRAY(struct dynamic_event) dynamic;

	enum pause_path path;
	enum scheduling_detail scheduling;
	uint64_t causes_ns[CAUSE_COUNT]; // They sum to duration_ns.
	enum pause_cause verdict;
	ARRAY(struct culprit) culprits; // Largest first.
	char *sentence; // "863 ms: 69% throttled by the 0.2-CPU limit of /shop/cart"

	// Only with `lanes_from_ns`, and with scheduler data.
	ARRAY(struct pause_lane) lanes; // GC threads first.
	ARRAY(struct cpu_span) cpus; // By CPU, then by time.
	ARRAY(struct path_span) critical_path; // By time.
};

// Of one process's GC pauses.
struct pause_summary {
	const struct pause_process *process;
	uint64_t pauses, gcs, incomplete, other_suspensions;
	uint64_t total_ns, p50_ns, p99_ns, max_ns;
	bool percentiles_rounded; // To within 0.4%, since there were too many pauses to keep.
	uint64_t observed_ns; // How long the process was in the trace.
	uint64_t causes_ns[CAUSE_COUNT];
	uint32_t heap_count;
	ARRAY(char *) advice; // Sentences.
	uint64_t unfinished; // Suspensions whose end is not in the trace.
};

static inline double pause_summary_share(const struct pause_summary *summary)
{
	return summary->observed_ns ? (double)summary->total_ns / (double)summary->observed_ns : 0;
}

struct pauses_options {
	// Both borrow their argument for the call. Either may be NULL.
	// Live, a pause comes about 200 ms of trace time after its end; `background_end` comes once
	// its GC has ended, and later pauses may overtake it. From a file they come in order, and
	// 30 s late, so that losses which are noticed late still flag them; sooner if those that
	// wait would take too much memory.
	void (*on_pause)(void *context, const struct pause *pause);
	// From pauses_finish, by pid; when `endless`, also for a process that is being forgotten.
	void (*on_summary)(void *context, const struct pause_summary *summary);
	void *context;
	const struct gc_schema *schema; // Or NULL: only CommittedUsage is decoded.
	bool all_suspensions;
	uint64_t lanes_from_ns; // Pauses at least this long get lanes; 0 gives none any.
	// Bounds memory: the dead are forgotten, and percentiles cover the last 1,024 pauses.
	bool endless;
	bool prompt; // Treats a file as live: for a pipe.
};

struct pauses;

struct pauses *pauses_create(struct trace *trace, const struct pauses_options *options);
void pauses_destroy(struct pauses *pauses); // Accepts NULL.
// As the calls of a sink. It wants every channel.
void pauses_write(struct pauses *pauses, const struct record *record);
void pauses_advance(struct pauses *pauses, uint64_t time_ns);
void pauses_finish(struct pauses *pauses, uint64_t end_ns);
// From on_pause: makes this pause the last. The summaries then cover the time up to its end.
void pauses_cut(struct pauses *pauses, const struct pause *last);

// The names in JSON: "gc_work", "background_start".
const char *pause_cause_name(enum pause_cause cause);
const char *pause_kind_name(enum pause_kind kind);

// One object, without a newline. Lanes, if any, are under "lanes", "cpus" and "critical_path".
void pause_put_json(struct json *json, const char *key, const struct pause *pause);
void pause_summary_put_json(struct json *json, const struct pause_summary *summary);
