#include "collector/agent/agent_sink.h"

#include "collector/agent/profiles/profiles.h"
#include "collector/agent/rules/feed.h"
#include "collector/agent/statistics.h"
#include "collector/base/clock.h"
#include "collector/model/command_line.h"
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
	struct rule_feed feed;
	struct sink *analyses, *branches[6];
	struct tee tee;
	struct map tracked; // The .NET processes, by serial.
	uint64_t sweep_due_ns;
	_Atomic uint64_t position_ns, advanced_ns;
};

static void on_episode(void *taker, const struct episode *episode)
{
	const struct agent *agent = taker;
	statistics_add_episode(agent->statistics, episode);
	rules_on_episode(agent->rules, episode);
}

static void on_metric(void *taker, const struct metric *metric, uint64_t serial, const char *label,
		      uint64_t value)
{
	statistics_add_metric(((struct agent *)taker)->statistics, metric, serial, label, value);
}

static void track(struct agent_sink *self, const struct process *process)
{
	if (!map_get(&self->tracked, process->serial)) {
		struct tracked *tracked = must_make(struct tracked, .pid = process->pid);
		must_put(&self->tracked, process->serial, tracked);
	}
	scoped_free char *name = process_application_name(process->name, process->command_line);
	statistics_track(self->agent->statistics, process->serial, name, process->pod);
}

static struct error *write_record(struct sink *sink, const struct record *record)
{
	struct agent_sink *self = CONTAINER_OF(sink, struct agent_sink, sink);
	const struct process *process = process_declared_by(self->trace, record);
	struct loss loss;
	if (process)
		track(self, process);
	else if (record_kind(record) == RECORD_LOSS && builtin_decode(record, &loss) && loss.count)
		statistics_add_loss(self->agent->statistics, &loss);
	return NULL;
}

static bool is_gone(const struct agent_sink *self, uint64_t serial, uint32_t pid)
{
	const struct process *process = model_find_process(self->trace->model, pid);
	if (!process || process->serial != serial || process->exit_ns)
		return true;
	// A process whose pod has opted out is alive, but no longer a target. Runtimes beyond our
	// PID namespace have made-up pids, which are never targets.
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

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct agent_sink *self = CONTAINER_OF(sink, struct agent_sink, sink);
	self->position_ns = time_ns;
	self->advanced_ns = clock_now_ns();
	uint64_t due_ns = rules_advance(self->agent->rules, time_ns);
	if (due_ns <= clock_now_ns())
		recorder_expedite(self->agent->recorder, 0, due_ns + 1);
	if (time_ns >= self->sweep_due_ns) {
		sweep(self, time_ns);
		// By then the types of a process that has gone have left the merger and the ring.
		schemas_forget(
			self->trace->schemas,
			sub_or_zero(time_ns, 2 * (self->agent->longest_window_ns + NS_PER_S)));
		self->sweep_due_ns = time_ns + SWEEP_INTERVAL_NS;
	}
	return NULL;
}

struct agent_sink *agent_sink_create(struct agent *agent)
{
	struct agent_sink *self =
		must_make(struct agent_sink, .sink = { .write = write_record, .advance = advance },
			  .agent = agent, .trace = recorder_trace(agent->recorder),
			  .position_ns = clock_now_ns(), .advanced_ns = clock_now_ns());
	rule_feed_init(&self->feed, agent->rules, self->trace);
	self->analyses = analyses_create(&(struct analysis_context){ .trace = self->trace,
								     .endless = true,
								     .on_episode = on_episode,
								     .on_metric = on_metric,
								     .taker = agent });
	self->analyses->finish = NULL; // At the finish no action can run any more.
	// The ring comes last, so that a firing protects its cause before the ring drops anything.
	struct sink *branches[] = { self->analyses,
				    &self->feed.sink,
				    &self->sink,
				    profiles_sink(agent->profiles),
				    flight_sink(agent->flight),
				    NULL };
	tee_init(&self->tee, memcpy(self->branches, branches, sizeof(branches)));
	return self;
}

void agent_sink_destroy(struct agent_sink *self)
{
	if (!self)
		return;
	sink_destroy(self->analyses);
	sink_destroy(&self->feed.sink);
	map_deinit_freeing(&self->tracked);
	free(self);
}

struct sink *agent_sink_input(struct agent_sink *self)
{
	return &self->tee.sink;
}

uint64_t agent_sink_lag_ns(const struct agent_sink *self)
{
	return sub_or_zero(clock_now_ns(), self->position_ns);
}

uint64_t agent_sink_silence_ns(const struct agent_sink *self)
{
	return sub_or_zero(clock_now_ns(), self->advanced_ns);
}
