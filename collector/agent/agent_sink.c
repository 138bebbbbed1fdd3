#include "collector/agent/agent_sink.h"

#include "collector/agent/actions/jobs.h"
#include "collector/agent/rules/engine.h"
#include "collector/agent/statistics.h"
#include "collector/base/clock.h"
#include "collector/clr/events.h"
#include "collector/pipeline/bystanders.h"
#include "collector/platform/process_name.h"
#include "collector/platform/targets.h"
#include "collector/store/flight/flight.h"

#define SWEEP_INTERVAL_NS (500 * NS_PER_MS)
// A process is kept this long after its end, for the pause that it died in or just after.
#define LINGER_NS NS_PER_S

struct tracked {
	uint32_t pid;
	uint64_t gone_ns;
};

struct agent_sink {
	struct sink sink;
	struct agent *agent;
	struct trace *trace;
	struct sink *flight;
	struct pauses *pauses;
	struct agent_config *config; // The latest, as of the last advance.
	bool wants_events;
	struct map tracked; // The .NET processes, by serial.
	uint64_t sweep_due_ns;
	_Atomic uint64_t position_ns, advanced_ns;
};

static void on_pause(void *context, const struct pause *pause)
{
	const struct agent *agent = ((struct agent_sink *)context)->agent;
	statistics_add_pause(agent->statistics, pause);
	rules_on_pause(agent->rules, pause);
}

static void track(struct agent_sink *self, const struct record *record)
{
	const struct process *process = model_find_process(self->trace->model, record->pid);
	if (!process || !*process->session_kinds || process->exit_ns)
		return;
	if (!map_get(&self->tracked, process->serial)) {
		struct tracked *tracked = must_new(struct tracked);
		tracked->pid = process->pid;
		must_put(&self->tracked, process->serial, tracked);
	}
	scoped_free char *name = process_application_name(process->name, process->command_line);
	statistics_track(self->agent->statistics, process->serial, name, process->pod);
	rules_track(self->agent->rules, process,
		    process->forked_in_trace || process->start_ns > self->trace->start_ns,
		    record->time_ns);
}

static void on_counter(void *context, const struct counter_value *counter)
{
	const struct agent_sink *self = context;
	const struct process *process = model_process(self->trace->model, counter->record->pid);
	if (counter->kind != COUNTER_PROBLEM)
		rules_on_counter(self->agent->rules, process->serial, counter,
				 counter->record->time_ns);
}

static void offer_event(struct agent_sink *self, const struct record *record)
{
	if (self->config->counters.choices.count)
		counters_decode(&self->config->counters, record, on_counter, self);
	if (!self->wants_events)
		return;
	const struct process *process = model_find_process(self->trace->model, record->pid);
	if (process)
		rules_on_event(self->agent->rules, process->serial,
			       event_type_of(record, self->trace->pointer_size), record->time_ns);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct agent_sink *self = CONTAINER_OF(sink, struct agent_sink, sink);
	TRY(self->flight->write(self->flight, record));
	pauses_write(self->pauses, record);
	struct loss loss;
	switch (record_kind(record)) {
	case RECORD_PROCESS:
	case RECORD_SESSION:
	case RECORD_POD:
		track(self, record);
		break;
	case RECORD_LOSS:
		if (builtin_decode(record, &loss))
			statistics_add_loss(self->agent->statistics, &loss);
		break;
	case RECORD_CLR:
	case RECORD_OTHER:
		offer_event(self, record);
		break;
	default:
		break;
	}
	return NULL;
}

static bool is_gone(const struct agent_sink *self, uint64_t serial, uint32_t pid)
{
	const struct process *process = model_find_process(self->trace->model, pid);
	if (!process || process->serial != serial || process->exit_ns)
		return true;
	// One whose pod has opted out lives on. Runtimes beyond our PID namespace have made-up
	// pids.
	return pid < MAX_REAL_PID &&
	       !targets_contains(recorder_targets(self->agent->recorder), pid);
}

static void sweep(struct agent_sink *self, uint64_t time_ns)
{
	ARRAY(uint64_t) forgotten = { 0 };
	map_for_each(slot, &self->tracked) {
		struct tracked *tracked = slot->value;
		if (!tracked->gone_ns && is_gone(self, slot->key, tracked->pid))
			tracked->gone_ns = clock_now_ns();
		if (tracked->gone_ns && time_ns > tracked->gone_ns + LINGER_NS)
			*array_add(&forgotten) = slot->key;
	}
	array_for_each(serial, &forgotten) {
		free(map_remove(&self->tracked, *serial));
		rules_forget(self->agent->rules, *serial);
		statistics_forget(self->agent->statistics, *serial);
	}
	array_deinit(&forgotten);
}

static void take_latest_config(struct agent_sink *self)
{
	config_release(self->config);
	self->config = rules_config(self->agent->rules);
	self->wants_events = false;
	array_for_each(rule, &self->config->rules)
		self->wants_events |= rule->when.kind == WHEN_EVENT;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct agent_sink *self = CONTAINER_OF(sink, struct agent_sink, sink);
	self->position_ns = time_ns;
	self->advanced_ns = clock_now_ns();
	take_latest_config(self);
	pauses_advance(self->pauses, time_ns);
	uint64_t due_ns = rules_advance(self->agent->rules, time_ns);
	if (due_ns <= clock_now_ns())
		recorder_expedite(self->agent->recorder, 0, due_ns + 1);
	if (time_ns >= self->sweep_due_ns) {
		sweep(self, time_ns);
		// By then the types of a process that has gone have left the merger and the ring.
		schemas_forget(
			self->trace->schemas,
			sub_or_zero(time_ns, 2 * (self->agent->config->window_ns + NS_PER_S)));
		self->sweep_due_ns = time_ns + SWEEP_INTERVAL_NS;
	}
	return self->flight->advance(self->flight, time_ns);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct sink *flight = CONTAINER_OF(sink, struct agent_sink, sink)->flight;
	return flight->finish(flight, end_ns);
}

struct agent_sink *agent_sink_create(struct agent *agent)
{
	struct agent_sink *self = must_new(struct agent_sink);
	*self = (struct agent_sink){
		.sink = { .write = write_record, .advance = advance, .finish = finish },
		.agent = agent,
		.trace = recorder_trace(agent->recorder),
		.flight = flight_sink(agent->flight),
		.position_ns = clock_now_ns(),
		.advanced_ns = clock_now_ns(),
	};
	struct pauses_options options = { .on_pause = on_pause, .context = self, .endless = true };
	self->pauses = pauses_create(self->trace, &options);
	take_latest_config(self);
	return self;
}

void agent_sink_destroy(struct agent_sink *self)
{
	if (!self)
		return;
	pauses_destroy(self->pauses);
	config_release(self->config);
	map_deinit_freeing(&self->tracked);
	free(self);
}

struct sink *agent_sink_input(struct agent_sink *self)
{
	return &self->sink;
}

uint64_t agent_sink_lag_ns(const struct agent_sink *self)
{
	return sub_or_zero(clock_now_ns(), self->position_ns);
}

uint64_t agent_sink_silence_ns(const struct agent_sink *self)
{
	return sub_or_zero(clock_now_ns(), self->advanced_ns);
}
