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

struct intake {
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
	const struct agent *agent = ((struct intake *)context)->agent;
	statistics_add_pause(agent->statistics, pause);
	rules_on_pause(agent->rules, pause);
}

static void track(struct intake *intake, const struct record *record)
{
	const struct process *process = model_find_process(intake->trace->model, record->pid);
	if (!process || !*process->session_kinds || process->exit_ns)
		return;
	if (!map_get(&intake->tracked, process->serial)) {
		struct tracked *tracked = must_new(struct tracked);
		tracked->pid = process->pid;
		must_put(&intake->tracked, process->serial, tracked);
	}
	scoped_free char *name = process_application_name(process->name, process->command_line);
	statistics_track(intake->agent->statistics, process->serial, name, process->pod);
	rules_track(intake->agent->rules, process,
		    process->forked_in_trace || process->start_ns > intake->trace->start_ns,
		    record->time_ns);
}

static void on_counter(void *context, const struct counter_value *counter)
{
	const struct intake *intake = context;
	const struct process *process = model_process(intake->trace->model, counter->record->pid);
	if (counter->kind != COUNTER_PROBLEM)
		rules_on_counter(intake->agent->rules, process->serial, counter,
				 counter->record->time_ns);
}

static void offer_event(struct intake *intake, const struct record *record)
{
	if (intake->config->counters.choices.count)
		counters_decode(&intake->config->counters, record, on_counter, intake);
	if (!intake->wants_events)
		return;
	const struct process *process = model_find_process(intake->trace->model, record->pid);
	if (process)
		rules_on_event(intake->agent->rules, process->serial,
			       event_type_of(record, intake->trace->pointer_size), record->time_ns);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct intake *intake = CONTAINER_OF(sink, struct intake, sink);
	TRY(intake->flight->write(intake->flight, record));
	pauses_write(intake->pauses, record);
	struct loss loss;
	switch (record_kind(record)) {
	case RECORD_PROCESS:
	case RECORD_SESSION:
	case RECORD_POD:
		track(intake, record);
		break;
	case RECORD_LOSS:
		if (builtin_decode(record, &loss))
			statistics_add_loss(intake->agent->statistics, &loss);
		break;
	case RECORD_CLR:
	case RECORD_OTHER:
		offer_event(intake, record);
		break;
	default:
		break;
	}
	return NULL;
}

static bool is_gone(const struct intake *intake, uint64_t serial, uint32_t pid)
{
	const struct process *process = model_find_process(intake->trace->model, pid);
	if (!process || process->serial != serial || process->exit_ns)
		return true;
	// One whose pod has opted out lives on. Runtimes beyond our PID namespace have made-up
	// pids.
	return pid < MAX_REAL_PID &&
	       !targets_contains(recorder_targets(intake->agent->recorder), pid);
}

static void sweep(struct intake *intake, uint64_t time_ns)
{
	ARRAY(uint64_t) forgotten = { 0 };
	map_for_each(slot, &intake->tracked) {
		struct tracked *tracked = slot->value;
		if (!tracked->gone_ns && is_gone(intake, slot->key, tracked->pid))
			tracked->gone_ns = clock_now_ns();
		if (tracked->gone_ns && time_ns > tracked->gone_ns + LINGER_NS)
			*array_add(&forgotten) = slot->key;
	}
	array_for_each(serial, &forgotten) {
		free(map_remove(&intake->tracked, *serial));
		rules_forget(intake->agent->rules, *serial);
		statistics_forget(intake->agent->statistics, *serial);
	}
	array_deinit(&forgotten);
}

static void take_latest_config(struct intake *intake)
{
	config_release(intake->config);
	intake->config = rules_config(intake->agent->rules);
	intake->wants_events = false;
	array_for_each(rule, &intake->config->rules)
		intake->wants_events |= rule->when.kind == WHEN_EVENT;
}

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct intake *intake = CONTAINER_OF(sink, struct intake, sink);
	intake->position_ns = time_ns;
	intake->advanced_ns = clock_now_ns();
	take_latest_config(intake);
	pauses_advance(intake->pauses, time_ns);
	uint64_t due_ns = rules_advance(intake->agent->rules, time_ns);
	if (due_ns <= clock_now_ns())
		recorder_expedite(intake->agent->recorder, 0, due_ns + 1);
	if (time_ns >= intake->sweep_due_ns) {
		sweep(intake, time_ns);
		// By then the types of a process that has gone have left the merger and the ring.
		schemas_forget(
			intake->trace->schemas,
			sub_or_zero(time_ns, 2 * (intake->agent->config->window_ns + NS_PER_S)));
		intake->sweep_due_ns = time_ns + SWEEP_INTERVAL_NS;
	}
	return intake->flight->advance(intake->flight, time_ns);
}

static struct error *finish(struct sink *sink, uint64_t end_ns)
{
	struct sink *flight = CONTAINER_OF(sink, struct intake, sink)->flight;
	return flight->finish(flight, end_ns);
}

struct intake *intake_create(struct agent *agent)
{
	struct intake *intake = must_new(struct intake);
	*intake = (struct intake){
		.sink = { .write = write_record, .advance = advance, .finish = finish },
		.agent = agent,
		.trace = recorder_trace(agent->recorder),
		.flight = flight_sink(agent->flight),
		.position_ns = clock_now_ns(),
		.advanced_ns = clock_now_ns(),
	};
	struct pauses_options options = { .on_pause = on_pause,
					  .context = intake,
					  .endless = true };
	intake->pauses = pauses_create(intake->trace, &options);
	take_latest_config(intake);
	return intake;
}

void intake_destroy(struct intake *intake)
{
	if (!intake)
		return;
	pauses_destroy(intake->pauses);
	config_release(intake->config);
	map_deinit_freeing(&intake->tracked);
	free(intake);
}

struct sink *intake_sink(struct intake *intake)
{
	return &intake->sink;
}

uint64_t intake_lag_ns(const struct intake *intake)
{
	return sub_or_zero(clock_now_ns(), intake->position_ns);
}

uint64_t intake_silence_ns(const struct intake *intake)
{
	return sub_or_zero(clock_now_ns(), intake->advanced_ns);
}
