#include "collector/analysis/trace_counts.h"

#include <strings.h>

#define MAX_LIVE_PROCESSES 1000
// Beyond so many kinds of loss, processes are no longer told apart.
#define MAX_LOSS_KINDS 1000

void trace_counts_init(struct trace_counts *counts, struct trace *trace)
{
	*counts = (struct trace_counts){ .trace = trace };
	counts->current = &counts->ignored;
}

void trace_counts_deinit(struct trace_counts *counts)
{
	array_for_each(entry, &counts->processes) {
		process_copy_deinit(&(*entry)->process);
		free(*entry);
	}
	array_for_each(loss, &counts->losses)
		free_all(loss->source, loss->reason);
	array_deinit_freeing_member(&counts->configs, json);
	array_deinit(&counts->processes);
	array_deinit(&counts->types);
	array_deinit(&counts->providers);
	array_deinit(&counts->losses);
	map_deinit(&counts->by_pid);
	omissions_deinit(&counts->omissions);
}

static struct counted_process *note_process(struct trace_counts *counts,
					    const struct process *process)
{
	struct counted_process *entry = map_get(&counts->by_pid, process->pid);
	if (!entry || entry->process.serial != process->serial) {
		if (!process->pid ||
		    (counts->trace->live &&
		     (!*process->session_kinds || counts->processes.count == MAX_LIVE_PROCESSES)))
			return &counts->ignored;
		entry = must_new(struct counted_process);
		*array_add(&counts->processes) = entry;
		must_put(&counts->by_pid, process->pid, entry);
	} else if (entry->process.info_version == process->info_version &&
		   entry->process.exit_ns == process->exit_ns) {
		return entry;
	}
	process_copy_deinit(&entry->process);
	process_copy_init(&entry->process, process);
	return entry;
}

static void note_loss(struct trace_counts *counts, const struct record *record)
{
	struct loss loss;
	if (!builtin_decode(record, &loss))
		return;
	counts->lost += loss.count;
	counts->cut_short |= span_equals(loss.reason, LOSS_CUT_SHORT);
	bool crowded = counts->losses.count >= MAX_LOSS_KINDS;
	uint32_t pid = crowded ? 0 : record->pid;
	if (counts->losses.count >= 2 * MAX_LOSS_KINDS)
		loss.source = loss.reason = span_of("other");
	array_for_each(known, &counts->losses) {
		if (known->pid == pid && span_equals(loss.source, known->source) &&
		    span_equals(loss.reason, known->reason)) {
			known->count += loss.count;
			known->from_ns = min_u64(known->from_ns, loss.from_ns);
			known->to_ns = max_u64(known->to_ns, loss.to_ns);
			return;
		}
	}
	loss.source.size = strnlen((const char *)loss.source.data ?: "", loss.source.size);
	loss.reason.size = strnlen((const char *)loss.reason.data ?: "", loss.reason.size);
	*array_add(&counts->losses) = (struct counted_loss){ must_span_dup(loss.source),
							     must_span_dup(loss.reason),
							     pid,
							     loss.count,
							     loss.from_ns,
							     loss.to_ns };
}

static void note_config(struct trace_counts *counts, uint64_t time_ns)
{
	const struct model *model = counts->trace->model;
	if (counts->trace->live || counts->config_version == model_config_version(model))
		return;
	counts->config_version = model_config_version(model);
	*array_add(&counts->configs) =
		(struct counted_config){ time_ns, must_span_dup(model_config(model)->json) };
}

void trace_counts_prepare(struct trace_counts *counts, const struct record *record)
{
	array_at(&counts->types, record->schema->index)->schema = record->schema;
	counts->current = note_process(counts, model_process(counts->trace->model, record->pid));
	counts->current_pid = record->pid;
	note_config(counts, record->time_ns);
	omissions_write(&counts->omissions, counts->trace, record);
	if (record_kind(record) == RECORD_LOSS)
		note_loss(counts, record);
}

ORDER(by_provider_name, struct counted_provider, strcmp(a->name, b->name));

ORDER(by_pid_then_age, struct counted_process *,
      COMPARE((*a)->process.pid, (*b)->process.pid)
	      ?: COMPARE((*a)->process.serial, (*b)->process.serial));

static void count_providers(struct trace_counts *counts)
{
	__auto_type providers = &counts->providers;
	array_for_each(type, &counts->types)
		if (type->schema)
			*array_add(providers) =
				(struct counted_provider){ type->schema->type.provider,
							   type->count };
	array_sort(providers, by_provider_name);
	size_t kept = 0;
	array_for_each(provider, providers) {
		if (kept && strcmp(providers->items[kept - 1].name, provider->name) == 0)
			providers->items[kept - 1].count += provider->count;
		else
			providers->items[kept++] = *provider;
	}
	providers->count = kept;
}

void trace_counts_finish(struct trace_counts *counts, uint64_t end_ns)
{
	counts->end_ns = max_u64(end_ns, counts->trace->start_ns);
	note_config(counts, counts->trace->start_ns);
	map_for_each(slot, model_processes(counts->trace->model))
		note_process(counts, slot->value);
	array_sort(&counts->processes, by_pid_then_age);
	count_providers(counts);
	omissions_finish(&counts->omissions, counts->trace->start_ns, counts->end_ns);
}

uint64_t trace_counts_provider_count(const struct trace_counts *counts, const char *name)
{
	uint64_t count = 0;
	array_for_each(provider, &counts->providers)
		if (strcasecmp(provider->name, name) == 0)
			count += provider->count;
	return count;
}
