#include "collector/agent/rules/feed.h"

#include "collector/clr/events.h"

const struct process *process_declared_by(const struct trace *trace, const struct record *record)
{
	if (!(BIT(record_kind(record)) &
	      (BIT(RECORD_PROCESS) | BIT(RECORD_SESSION) | BIT(RECORD_POD))))
		return NULL;
	const struct process *process = model_find_process(trace->model, record->pid);
	return process && *process->session_kinds && !process->exit_ns ? process : NULL;
}

void rule_feed_track(struct rule_feed *self, const struct process *process, uint64_t time_ns)
{
	rules_track(self->rules, process,
		    process->forked_in_trace || process->start_ns > self->trace->start_ns, time_ns);
}

static void on_counter(void *context, const struct counter_value *counter)
{
	const struct rule_feed *self = context;
	const struct process *process = model_process(self->trace->model, counter->record->pid);
	if (counter_has_value(counter))
		rules_on_counter(self->rules, process->serial, counter, counter->record->time_ns);
}

static void offer_event(struct rule_feed *self, const struct record *record)
{
	if (!self->wants_events)
		return;
	const struct process *process = model_find_process(self->trace->model, record->pid);
	if (process)
		rules_on_event(self->rules, process->serial,
			       event_type_of(record, self->trace->pointer_size), record->time_ns);
}

static void offer_memory_or_exit(struct rule_feed *self, const struct record *record)
{
	const struct process *process = model_find_process(self->trace->model, record->pid);
	enum record_kind kind = record_kind(record);
	union builtin_fields fields;
	if (!process || !builtin_decode(record, &fields))
		return;
	if (kind == RECORD_MEMORY)
		rules_on_memory(self->rules, process->serial, &fields.memory,
				process->settings.heap_limit, record->time_ns);
	else
		rules_on_exit(self->rules, process->serial,
			      kind == RECORD_EXIT_STATUS ? &fields.exit_status : NULL,
			      record->time_ns);
}

static void take_latest_config(struct rule_feed *self)
{
	config_release(self->config);
	self->config = rules_config(self->rules);
	self->wants_events = array_find(rule, &self->config->rules, rule->when.kind == WHEN_EVENT);
	self->wants_findings =
		array_find(rule, &self->config->rules, rule->when.kind == WHEN_FINDING);
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct rule_feed *self = CONTAINER_OF(sink, struct rule_feed, sink);
	take_latest_config(self);
	return finding_watch_advance(&self->findings, self->wants_findings, time_ns);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct rule_feed *self = CONTAINER_OF(sink, struct rule_feed, sink);
	const struct process *process = process_declared_by(self->trace, record);
	counters_decode(&self->series, &self->config->counters, record, on_counter, self);
	if (process)
		rule_feed_track(self, process, record->time_ns);
	else if (record_kind(record) == RECORD_CLR || record_kind(record) == RECORD_OTHER)
		offer_event(self, record);
	else if (BIT(record_kind(record)) &
		 (BIT(RECORD_MEMORY) | BIT(RECORD_EXIT_STATUS) | BIT(RECORD_PROCESS_EXIT)))
		offer_memory_or_exit(self, record);
	return finding_watch_write(&self->findings, record);
}

static void destroy(struct sink *sink)
{
	struct rule_feed *self = CONTAINER_OF(sink, struct rule_feed, sink);
	config_release(self->config);
	counter_series_deinit(&self->series);
	finding_watch_deinit(&self->findings);
}

void rule_feed_init(struct rule_feed *self, struct rules *rules, struct trace *trace)
{
	*self = (struct rule_feed){
		{ .write = write_record, .advance = advance, .destroy = destroy },
		rules,
		.trace = trace,
		.findings = { .rules = rules, .trace = trace },
	};
	take_latest_config(self);
}
