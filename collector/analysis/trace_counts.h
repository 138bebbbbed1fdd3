// Counts what a trace holds: events by process and by type, losses, and changes of configuration.
#pragma once

#include "collector/analysis/omissions.h"

#define ORIGIN_COUNT (ORIGIN_TRACEPOINT + 1)

struct counted_process {
	// A copy of the model's that outlives it, without mappings, symbols or threads.
	struct process process;
	uint64_t events[ORIGIN_COUNT], gc_events[ORIGIN_COUNT];
};

struct counted_type {
	const struct schema *schema; // NULL for an index that was not seen.
	uint64_t count;
};

struct counted_provider {
	const char *name;
	uint64_t count;
};

struct counted_loss {
	char *source, *reason;
	uint32_t pid;
	uint64_t count, from_ns, to_ns;
};

struct counted_config {
	uint64_t time_ns;
	char *json;
};

struct trace_counts {
	struct trace *trace;
	uint64_t lost, end_ns;
	bool cut_short; // More is missing than `lost` counts.
	ARRAY(struct counted_process *) processes;
	ARRAY(struct counted_type) types; // By schema index.
	ARRAY(struct counted_provider) providers; // By name; filled by trace_counts_finish.
	ARRAY(struct counted_loss) losses; // One for each source, reason and process.
	ARRAY(struct counted_config) configs;
	struct omissions omissions;

	struct map by_pid;
	struct counted_process *current, ignored;
	uint32_t current_pid, config_version;
};

// For a live trace it keeps only .NET processes, and so many of those that memory is bounded.
void trace_counts_init(struct trace_counts *counts, struct trace *trace);
void trace_counts_deinit(struct trace_counts *counts);
void trace_counts_finish(struct trace_counts *counts, uint64_t end_ns);
uint64_t trace_counts_provider_count(const struct trace_counts *counts,
				     const char *name); // After finish.

void trace_counts_prepare(struct trace_counts *counts,
			  const struct record *record); // The slow half of add.

static inline void trace_counts_add_many(struct trace_counts *counts, const struct record *record,
					 uint64_t count)
{
	const struct schema *schema = record->schema;
	if (unlikely(record->pid != counts->current_pid || schema->index >= counts->types.count ||
		     !counts->types.items[schema->index].schema ||
		     record_kinds[schema->kind].channel == STORED_CHANNEL_DECLARATIONS))
		trace_counts_prepare(counts, record);
	counts->types.items[schema->index].count += count;
	counts->current->events[schema->origin] += count;
	if (schema->kind == RECORD_CLR)
		counts->current->gc_events[schema->origin] += count * (schema->type.keywords & 1);
}

static inline void trace_counts_add(struct trace_counts *counts, const struct record *record)
{
	trace_counts_add_many(counts, record, 1);
}
