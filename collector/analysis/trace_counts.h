// Counts what a trace holds: events by process and by type, losses, and changes of configuration.
#pragma once

#include "collector/model/trace.h"

#define ORIGIN_COUNT (ORIGIN_TRACEPOINT + 1)

struct census_process {
	// A copy of the model's that outlives it, without mappings, symbols or threads.
	struct process process;
	uint64_t events[ORIGIN_COUNT], gc_events[ORIGIN_COUNT];
};

struct census_type {
	const struct schema *schema; // NULL for an index that was not seen.
	uint64_t count;
};

struct census_provider {
	const char *name;
	uint64_t count;
};

struct census_loss {
	char *source, *reason;
	uint32_t pid;
	uint64_t count, from_ns, to_ns;
};

struct census_config {
	uint64_t time_ns;
	char *json;
};

struct census {
	struct trace *trace;
	uint64_t lost, end_ns;
	ARRAY(struct census_process *) processes;
	ARRAY(struct census_type) types; // By schema index.
	ARRAY(struct census_provider) providers; // By name; filled by census_finish.
	ARRAY(struct census_loss) losses; // One for each source, reason and process.
	ARRAY(struct census_config) configs;

	struct map by_pid;
	struct census_process *current, ignored;
	uint32_t current_pid, config_version;
};

// For a live trace it keeps only .NET processes, and so many of those that memory is bounded.
void census_init(struct census *census, struct trace *trace);
void census_deinit(struct census *census);
void census_finish(struct census *census, uint64_t end_ns);
uint64_t census_provider_count(const struct census *census, const char *name); // After finish.

void census_prepare(struct census *census, const struct record *record); // The slow half of add.

static inline void census_add_many(struct census *census, const struct record *record,
				   uint64_t count)
{
	const struct schema *schema = record->schema;
	if (unlikely(record->pid != census->current_pid || schema->index >= census->types.count ||
		     !census->types.items[schema->index].schema ||
		     (schema->kind >= RECORD_PROCESS && schema->kind <= RECORD_UNIVERSAL_SYSTEM)))
		census_prepare(census, record);
	census->types.items[schema->index].count += count;
	census->current->events[schema->origin] += count;
	if (schema->kind == RECORD_CLR)
		census->current->gc_events[schema->origin] += count * (schema->type.keywords & 1);
}

static inline void census_add(struct census *census, const struct record *record)
{
	census_add_many(census, record, 1);
}
