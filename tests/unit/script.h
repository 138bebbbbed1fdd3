// Plays made-up records into a sink, by default that of the GC analysis. Times are in microseconds.
#pragma once

#include <jansson.h>

#include "collector/analysis/gc/pauses.h"

// Threads 100 to 199 belong to process 100, which pauses; any other is a process of its own.
#define SCRIPT_PID 100

struct script {
	struct trace trace;
	struct sink *sink;
	struct pauses_options own;
	struct buffer storage;
	enum origin origin;
	const char *provider; // Of script_event; NULL is the runtime.
	json_t *lines; // Each pause and summary so far.
	uint32_t on_cpu[4];
	uint64_t left_us[200];
};

struct script_options {
	bool endless, all_suspensions;
	uint64_t lanes_from_ns;
	const struct analysis *analysis; // In place of the GC's.
	struct sink *(*create_sink)(struct trace *trace); // In place of any. It is destroyed too.
};

struct script *script_create(enum scheduling_detail scheduling, struct script_options options);
void script_destroy(struct script *script);
void script_keep(struct script *script, struct buffer *json); // As a line. It frees the buffer.
json_t *script_finish(struct script *script); // Returns the first line, borrowed.

void script_builtin(struct script *script, uint64_t us, enum record_kind kind, uint32_t tid,
		    const void *fields);
// A runtime event whose payload is 32-bit words.
#define script_event(script, us, tid, id, ...)                                      \
	script_payload(script, us, tid, id,                                         \
		       (struct span){ (const uint8_t *)(uint32_t[]){ __VA_ARGS__ }, \
				      sizeof((uint32_t[]){ __VA_ARGS__ }) })
void script_payload(struct script *script, uint64_t us, uint32_t tid, uint32_t id,
		    struct span payload);
void script_sample(struct script *script, uint64_t us, uint32_t tid, uint64_t address);

struct script_switch {
	uint16_t cpu;
	uint32_t to;
	enum thread_state leaving;
	uint64_t woken_us; // 0 if the thread was preempted.
	uint32_t waker;
};
void script_switch(struct script *script, uint64_t us, struct script_switch step);
