// Turns records into rows, each after the declarations that it needs in the current segment.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/stored.h"
#include "nettrace/writer.h"

// A process that TraceEvent has been told of, which happens once in a file.
struct announced {
	uint64_t serial;
	bool named;
	bool reused_pid;
	struct map renewed_threads; // By tid; only with a reused pid.
	struct map unnamed; // Addresses that had no name when they were used.
};

struct stack_use {
	uint64_t process_serial;
	uint32_t layout_version;
};

#define READY_THREAD_COUNT 256

// A thread that needs no declaration, for as long as the model keeps that version.
struct ready_thread {
	uint64_t model_version;
	uint32_t tid, row_id;
	struct process *process;
};

struct encoder {
	struct trace *trace;
	struct nettrace_writer *writer;
	uint64_t time_ns, model_version;
	struct buffer payload;

	// Of the segment:
	uint32_t type_ids[SCHEMA_MAX_COUNT], type_limit; // By the schema's index.
	uint32_t universal_ids[UNIVERSAL_EVENT_COUNT];
	struct map threads; // By pid and tid.
	struct ready_thread ready_threads[READY_THREAD_COUNT]; // By tid: a switch names three.
	struct map declared; // Versions of processes, and ids of mappings and symbols, by serial.
	struct map cgroups; // Versions, by id.
	ARRAY(struct stack_use) stack_uses; // By id: whom its frames were last declared for.
	uint32_t config_version;
	// Stacks are mostly new, and their frames mostly not. These are marks of named frames that
	// are declared, by a hash that also tells the segment.
	uint64_t *frame_marks, segment_number;
	size_t frame_mark_count; // A power of two.

	// Of the file:
	struct map announced; // By pid.
	uint8_t *used_pids; // A bit for each.
	size_t unnamed_count;
	uint64_t last_id;
};

struct error *encoder_create(struct trace *trace, struct encoder **out);
void encoder_destroy(struct encoder *encoder); // Accepts NULL.
// Whether the record is of those that the encoder leaves out, and makes afresh when needed.
bool encoder_ignores(const struct record *record);
void encoder_write(struct encoder *encoder, const struct record *record);
void encoder_end_segment(struct encoder *encoder);
void encoder_finish(struct encoder *encoder, uint64_t end_ns);
size_t encoder_entry_count(const struct encoder *encoder); // In the tables of the segment.

// Appends the stream header that an encoder of this trace begins with.
struct error *encoder_append_header(const struct trace *trace, struct buffer *out);
