#include "collector/analysis/trace_counts.h"

#include <strings.h>

#define MAX_LIVE_PROCESSES 1000
// Beyond so many kinds of loss, processes are no longer told apart.
#define MAX_LOSS_KINDS 1000

void census_init(struct census *census, struct trace *trace)
{
	*census = (struct census){ .trace = trace };
	census->current = &census->ignored;
}

void census_deinit(struct census *census)
{
	array_for_each(entry, &census->processes) {
		process_copy_deinit(&(*entry)->process);
		free(*entry);
	}
	array_for_each(loss, &census->losses) {
		free(loss->source);
		free(loss->reason);
	}
	array_for_each(config, &census->configs)
		free(config->json);
	array_deinit(&census->processes);
	array_deinit(&census->types);
	array_deinit(&census->providers);
	array_deinit(&census->losses);
	array_deinit(&census->configs);
	map_deinit(&census->by_pid);
}

static struct census_process *note_process(struct census *census, const struct process *process)
{
	struct census_process *entry = map_get(&census->by_pid, process->pid);
	if (!entry || entry->process.serial != process->serial) {
		if (!process->pid ||
		    (census->trace->live &&
		     (!*process->session_kinds || census->processes.count == MAX_LIVE_PROCESSES)))
			return &census->ignored;
		entry = must_new(struct census_process);
		*array_add(&census->processes) = entry;
		must_put(&census->by_pid, process->pid, entry);
	} else if (entry->process.info_version == process->info_version &&
		   entry->process.exit_ns == process->exit_ns) {
		return entry;
	}
	process_copy_deinit(&entry->process);
	process_copy_init(&entry->process, process);
	return entry;
}

static void note_loss(struct census *census, const struct record *record)
{
	struct loss loss;
	if (!builtin_decode(record, &loss))
		return;
	census->lost += loss.count;
	bool crowded = census->losses.count >= MAX_LOSS_KINDS;
	uint32_t pid = crowded ? 0 : record->pid;
	if (census->losses.count >= 2 * MAX_LOSS_KINDS)
		loss.source = loss.reason = span_of("other");
	array_for_each(known, &census->losses) {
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
	*array_add(&census->losses) = (struct census_loss){ must_span_dup(loss.source),
							    must_span_dup(loss.reason),
							    pid,
							    loss.count,
							    loss.from_ns,
							    loss.to_ns };
}

static void note_config(struct census *census, uint64_t time_ns)
{
	const struct model *model = census->trace->model;
	if (census->trace->live || census->config_version == model_config_version(model))
		return;
	census->config_version = model_config_version(model);
	*array_add(&census->configs) =
		(struct census_config){ time_ns, must_span_dup(model_config(model)->json) };
}

void census_prepare(struct census *census, const struct record *record)
{
	while (census->types.count <= record->schema->index)
		array_add(&census->types);
	census->types.items[record->schema->index].schema = record->schema;
	census->current = note_process(census, model_process(census->trace->model, record->pid));
	census->current_pid = record->pid;
	note_config(census, record->time_ns);
	if (record_kind(record) == RECORD_LOSS)
		note_loss(census, record);
}

static int by_provider_name(const void *a, const void *b)
{
	return strcmp(((const struct census_provider *)a)->name,
		      ((const struct census_provider *)b)->name);
}

static int by_pid_then_age(const void *a, const void *b)
{
	const struct process *first = &(*(struct census_process *const *)a)->process;
	const struct process *second = &(*(struct census_process *const *)b)->process;
	return COMPARE(first->pid, second->pid) ?: COMPARE(first->serial, second->serial);
}

static void count_providers(struct census *census)
{
	__auto_type providers = &census->providers;
	array_for_each(type, &census->types)
		if (type->schema)
			*array_add(providers) =
				(struct census_provider){ type->schema->type.provider,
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

void census_finish(struct census *census, uint64_t end_ns)
{
	census->end_ns = max_u64(end_ns, census->trace->start_ns);
	note_config(census, census->trace->start_ns);
	map_for_each(slot, model_processes(census->trace->model))
		note_process(census, slot->value);
	array_sort(&census->processes, by_pid_then_age);
	count_providers(census);
}

uint64_t census_provider_count(const struct census *census, const char *name)
{
	uint64_t count = 0;
	array_for_each(provider, &census->providers)
		if (strcasecmp(provider->name, name) == 0)
			count += provider->count;
	return count;
}
