// What the parts of a profile share while it is being built.
#pragma once

#include "collector/analysis/profile/profile.h"

// What is kept of a thread between its records.
struct thread_watch {
	enum doing doing;
	uint64_t doing_ns;
	uint32_t route; // As in a weight.
	bool left_for_io; // When it last left a CPU.
	// A wait that a RECORD_THREAD_STACK showed, and whose end has not come.
	struct profile_weight open; // Its stack is 0 if there is none.
	uint64_t open_from_ns, open_seen_ns;
};

#define STACKS_KEPT 64

// The latest stacks of one process, measure and label.
struct stand_ins {
	uint64_t seen, used;
	struct profile_weight weights[STACKS_KEPT];
};

// Each map but the last three holds indexes plus one.
struct builder {
	struct profile profile;
	struct trace *trace;
	struct profile_filter filter;
	struct map frames, stacks, processes, threads, weights, wakeups, routes;
	struct map known_code; // Frames by symbol or address, which spares hashing their names.
	struct map watches; // By tid.
	struct map suspensions; // By pid: the latest for a GC.
	struct map stand_ins;
	struct buffer name;
	uint32_t cut_frame, no_stack_frame, ready_frame, other_frame;
	uint64_t clr_keywords; // That the configuration asks for.
	uint64_t startup_ns; // At the trace's start, in which nothing was recorded yet.
	bool has_session;
};

static inline struct builder *builder_of(struct profile *profile)
{
	return CONTAINER_OF(profile, struct builder, profile);
}

static inline bool index_find(const struct map *map, uint64_t key, uint32_t *index)
{
	uint64_t number = MAP_NUMBER(map_get(map, key));
	*index = (uint32_t)(number - 1);
	return number;
}

static inline uint32_t index_remember(struct map *map, uint64_t key, size_t index)
{
	must_put(map, key, MAP_VALUE(index + 1));
	return (uint32_t)index;
}

static inline uint64_t index_pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static inline bool profile_is_full(const struct profile *profile)
{
	return max_u64(profile->stacks.count, profile->weights.count) >= profile->max_stacks;
}

// stacks.c
uint32_t marker_frame(struct builder *b, const char *name);
uint32_t stack_push(struct builder *b, uint32_t caller, uint32_t frame);
uint32_t stack_push_label(struct builder *b, uint32_t stack, const char *label);
uint32_t stack_cut(struct builder *b, uint32_t innermost);
uint32_t stack_of(struct builder *b, struct process *process, const struct record *record,
		  struct stack_reading *reading);

// owners.c
uint32_t intern_process(struct builder *b, const struct process *process);
uint32_t intern_thread(struct builder *b, const struct thread *thread);
uint32_t route_of_thread(const struct builder *b, uint32_t tid);
struct thread *wanted_thread(struct builder *b, const struct record *record);

// weights.c
unsigned measure_index(const struct profile *profile, const struct measure *measure);
// From the filter's start, and no further than its end.
uint64_t offset_within(const struct builder *b, uint64_t time_ns);
// How much of the time from `ago_ns` until `until_ago_ns` before `time_ns` was recorded, and passes
// the filter.
uint64_t time_within(const struct builder *b, uint64_t time_ns, uint64_t ago_ns,
		     uint64_t until_ago_ns);
// The weight stands for the `span_ns` before `time_ns`, or with 0 for that moment.
void add_weight(struct builder *b, struct profile_weight added, uint64_t time_ns, uint64_t span_ns);
// With its thread, stack, measure and activity. `blocked_ns` is 0 unless it is a wait.
struct profile_weight weight_of(struct builder *b, struct thread *thread,
				const struct record *record, const struct measure *measure,
				uint64_t blocked_ns);

// stand_ins.c: remembers the weight's stack, or replaces the lack of one.
void stand_in(struct builder *b, const struct record *record, enum detail_subject subject,
	      const char *label, struct profile_weight *weight);

// waits.c
void close_waits(struct builder *b);

// watch.c
void profile_watch_start(struct profile *profile); // Learns what the model already knows.
struct thread_watch *watch_of(struct builder *b, uint32_t tid);
enum doing doing_of(struct builder *b, const struct record *record, uint64_t blocked_ns);
