// What the two files of the encoder share.
#pragma once

#include "collector/store/encoder.h"

struct thread_entry {
	uint32_t row_id;
	// What the segment has declared. Serials are never 0.
	uint32_t process_version, thread_version;
	uint64_t process_serial, thread_serial;
};

static inline struct thread_entry *thread_entry(struct encoder *encoder, uint32_t pid, uint32_t tid)
{
	uint64_t key = (uint64_t)pid << 32 | tid;
	struct thread_entry *entry = map_get(&encoder->threads, key);
	if (unlikely(!entry)) {
		entry = must_new(struct thread_entry);
		entry->row_id = nettrace_writer_add_thread(encoder->writer, pid, tid);
		must_put(&encoder->threads, key, entry);
	}
	return entry;
}

static inline uint32_t type_id(struct encoder *encoder, const struct schema *schema)
{
	uint32_t *id = &encoder->type_ids[schema->index];
	if (likely(*id))
		return *id;
	// Other writers number these two as they like, and TraceEvent allows one number for each.
	struct nettrace_type type = schema->type;
	if (schema->kind == RECORD_CPU_SAMPLE || schema->kind == RECORD_TARGET_SWITCH)
		type.id = builtin_schema(schema->kind)->type.id;
	encoder->type_limit = (uint32_t)max_u64(encoder->type_limit, schema->index + 1);
	return *id = nettrace_writer_add_type(encoder->writer, &type);
}

static inline void write_row(struct encoder *encoder, const struct record *record,
			     uint32_t thread_id, uint32_t stack_id)
{
	struct nettrace_row row = {
		.ticks = encoder->time_ns,
		.type_id = type_id(encoder, record->schema),
		.thread_id = thread_id,
		.stack_id = stack_id,
		.cpu = record->cpu == CPU_UNKNOWN ? UINT32_MAX : record->cpu,
		.channel = record_properties(record)->channel,
		.payload = record->payload,
	};
	if (record->labels.size)
		row.labels_id = nettrace_writer_intern_labels(encoder->writer, record->labels);
	nettrace_writer_add_event(encoder->writer, &row);
}

static inline void restate(struct encoder *encoder, enum record_kind kind, uint32_t pid,
			   uint32_t tid, const void *fields)
{
	struct record record =
		builtin_record(kind, encoder->time_ns, pid, tid, fields, &encoder->payload);
	record.labels = RESTATED_LABELS;
	write_row(encoder, &record, thread_entry(encoder, pid, tid)->row_id, 0);
}

// Whether the segment lacks this version, which it is then taken to have.
static inline bool needs_declaring(struct map *versions, uint64_t key, uint32_t version)
{
	if (MAP_NUMBER(map_get(versions, key)) == (uint64_t)version + 1)
		return false;
	must_put(versions, key, MAP_VALUE((uint64_t)version + 1));
	return true;
}

static inline void forget_announced(struct encoder *encoder, struct announced *announced)
{
	if (!announced)
		return;
	encoder->unnamed_count -= announced->unnamed.count;
	map_deinit(&announced->unnamed);
	map_deinit(&announced->renewed_threads);
	free(announced);
}

// encoder_declarations.c
void encoder_use_process(struct encoder *encoder, const struct process *process);
void encoder_use_stack(struct encoder *encoder, const struct record *record,
		       struct process *process, uint32_t stack_id);
// Declares the names that have turned up for addresses that had none, and forgets those.
void encoder_name_late(struct encoder *encoder, uint32_t pid, struct announced *announced);
// Tells TraceEvent of the process, once; and again after an exec, or when it first has a name.
void encoder_announce(struct encoder *encoder, const struct process *process, bool executed);
void encoder_declare_reused_thread(struct encoder *encoder, uint32_t pid, uint32_t tid);
