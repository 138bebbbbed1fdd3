// An episode is an interval in one process, such as a GC pause, with its time split into causes.
#pragma once

#include "collector/analysis/cause.h"
#include "collector/model/trace.h"

#define EPISODE_FACTS 4

struct culprit_frame {
	uint64_t address;
	char *module, *name; // The name is NULL if unknown.
	bool managed;
};

enum culprit_kind {
	CULPRIT_CGROUP,
	CULPRIT_PROCESS,
	CULPRIT_THREAD,
	CULPRIT_METHOD,
	CULPRIT_CALL, // All of one name.
	CULPRIT_PAUSE, // Its name is its own sentence, or empty.
};

enum call_phase {
	CALL_DNS,
	CALL_CONNECT,
	CALL_TLS,
	CALL_CONNECTION_WAIT,
	CALL_PHASE_COUNT,
};

extern const char *const call_phase_names[CALL_PHASE_COUNT];

struct culprit {
	enum culprit_kind kind;
	enum cause cause;
	uint64_t ns;
	char *name;
	uint32_t pid, tid;
	uint64_t cgroup_id, quota_us, period_us;
	struct pod *pod; // Of a process, or NULL.
	ARRAY(struct culprit_frame) stack; // Of a thread, innermost first; empty without samples.
	char *title; // If the name is a method's: as people read it. Else NULL.
	const char *doing; // A constant, such as "sleeping"; or NULL.
	uint64_t start_ns; // Of a pause.
	uint64_t count, phases_ns[CALL_PHASE_COUNT]; // Of calls.
};

#define OWN_THREADS "its own threads"

// Processes that held a CPU, taken together: those of one pod, or else those of one name.
struct rival {
	char *name; // "backup", "pod shop/cart", or OWN_THREADS.
	uint64_t ns;
	uint32_t processes;
	uint32_t pid; // Of the one that held it longest, or 0 where that would say nothing.
};

enum lane_state {
	STATE_RUNNING,
	STATE_READY, // Waiting for a CPU.
	STATE_THROTTLED,
	STATE_BLOCKED,
	STATE_UNKNOWN,
};

// Times are on the trace's clock, and within the episode.
struct lane_span {
	uint64_t start_ns, end_ns;
	enum lane_state state;
	uint16_t cpu; // Where it ran or waited, or CPU_UNKNOWN.
};

struct episode_lane {
	uint32_t tid;
	char *name;
	bool leading; // It does the work that the episode is about.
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
	enum cause cause;
};

// A process as it was named at the time. Strings are never NULL.
struct episode_process {
	uint64_t serial;
	uint32_t pid;
	char *name, *title, *host, *container_id;
	struct pod *pod; // Or NULL.
};

// An analysis embeds it in a struct that has the rest.
struct episode {
	const struct episode_type *type;
	const struct episode_process *process;
	uint64_t start_ns, offset_ns, duration_ns;
	bool incomplete; // It overlaps lost events.
	enum scheduling_detail scheduling;
	uint64_t causes_ns[CAUSE_COUNT]; // They sum to duration_ns.
	enum cause verdict; // The largest of them.
	ARRAY(struct culprit) culprits; // Largest first.
	ARRAY(struct rival) rivals; // Largest first.
	char *sentence; // "863 ms: 69% throttled by the 0.2-CPU limit of /shop/cart"
	const char *kind; // A constant.
	char label[24]; // On a timeline.
	const char *method, *route; // Borrowed; only if its type is `by_route`.
	uint64_t facts[EPISODE_FACTS]; // As the type names them; 0 where unknown.

	// Only with `lanes_from_ns`, and with scheduler data.
	ARRAY(struct episode_lane) lanes; // Leading threads first.
	ARRAY(struct cpu_span) cpus; // By CPU, then by time.
	ARRAY(struct path_span) critical_path; // By time.
};

// A condition that the agent's rules can have. Its form decides its keys.
struct episode_condition {
	const char *name;
	enum {
		BY_LENGTH, // longer_than, verdict
		BY_RATE, // more_than, within
		BY_TOTAL, // after
	} form;
	unsigned (*count)(const struct episode *episode); // For the last two.
};

enum episode_edge {
	EDGE_NONE,
	EDGE_BEGIN,
	EDGE_END,
};

// All that the outputs know of a type of episode.
struct episode_type {
	const char *name, *noun, *title; // "pauses", "pause", "GC pauses"
	uint32_t causes; // A bit for each that it can have.
	struct episode_fact {
		const char *name;
		int width; // Of its column in the report; 0 for none.
		bool plotted; // On a timeline, as a size.
	} facts[EPISODE_FACTS];
	bool always_shown; // As for a measure.
	// They are many and overlap, and each has a route. The agent follows them only if told to.
	bool by_route;
	bool has_page_view; // The page's script draws it.
	const char *metric, *length_help,
		*causes_help; // METRIC_seconds, METRIC_cause_seconds_total
	const struct episode_condition *conditions; // Ends with a zeroed one.
	// Optional. Any thread, before the merger: lets the agent hurry for a long episode.
	enum episode_edge (*edge)(const struct record *record);
	void (*put_json)(struct json *json, const char *key, const struct episode *episode,
			 bool lanes);
};

void episode_process_init(struct episode_process *copy, const struct process *process);
void episode_process_deinit(struct episode_process *copy);
void episode_deinit(struct episode *episode);
size_t episode_memory(const struct episode *episode); // Of what it owns, in bytes.
// A pattern as in a shell, for the route alone or after its method and a space. NULL matches all.
bool route_matches(const char *pattern, const char *method, const char *route);
uint64_t route_key(const char *method, const char *route); // For a map.
void episode_choose_verdict(struct episode *episode);
void culprit_deinit(struct culprit *culprit);
size_t culprit_memory(const struct culprit *culprit);
void culprit_set_stack(struct culprit *culprit, struct model *model, const uint64_t *frames,
		       size_t count);

// episode_json.c: the parts of a type's put_json.
// Opens the object, with "type" and the members that name the process.
void episode_open_json(struct json *json, const char *key, const char *type,
		       const struct episode_process *process);
void episode_put_causes(struct json *json, const char *key, uint32_t set,
			const uint64_t causes_ns[CAUSE_COUNT]);
void episode_put_culprits(struct json *json, const struct episode *episode);
// "lanes", "cpus" and "critical_path", if it has them.
void episode_put_lanes(struct json *json, const struct episode *episode, const char *leading_key);
void episode_put_path(struct json *json, const struct episode *episode); // The last alone.

// sentence.c
// "69% throttled by ...; 25% ...". `work`, unless NULL, is the phrase for an expected cause.
void episode_say_causes(struct buffer *out, const struct episode *episode, const char *work);
void episode_say_cause(struct buffer *out, const struct episode *episode, enum cause cause,
		       const char *work);
void say_cpu_limit(struct buffer *out, const char *cgroup, uint64_t quota_us, uint64_t period_us);
struct short_text culprit_method(const struct culprit *culprit); // Its title; or empty.
unsigned percent_of(uint64_t part, uint64_t whole);
