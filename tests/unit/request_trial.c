#include "tests/unit/request_trial.h"

#include "collector/analysis/sched/blame.h"

#define SLOW_NS (100 * NS_PER_MS)

struct trial {
	const struct analysis_context *context;
	struct sched_history history;
	struct thread_states states;
	struct map starts; // By tid.
};

static void put_json(struct json *json, const char *key, const struct episode *episode, bool lanes)
{
	episode_open_json(json, key, "request", episode->process);
	json_put_boolean(json, "incomplete", episode->incomplete);
	json_put_number(json, "duration_ns", episode->duration_ns);
	episode_put_causes(json, "causes_ns", episode->type->causes, episode->causes_ns);
	json_put_text(json, "verdict", causes[episode->verdict].name);
	json_put_text(json, "sentence", episode->sentence);
	episode_put_culprits(json, episode);
	json_close(json, "}");
}

static const struct episode_type request_type = {
	.name = "requests",
	.noun = "request",
	.title = "Requests",
	.causes = BIT(CAUSE_CPU) | SCHEDULER_CAUSES,
	.facts = { { .name = "thread", .width = 8 } },
	.metric = "trial_request",
	.length_help = "Lengths.",
	.causes_help = "Causes.",
	.conditions =
		(const struct episode_condition[]){ { "slow_request", BY_LENGTH, NULL }, { 0 } },
	.put_json = put_json,
};

static void split(struct trial *trial, struct episode *episode, uint32_t tid, struct interval when)
{
	uint32_t pid = episode->process->pid;
	episode->scheduling =
		sched_history_covers(&trial->history, pid, when, true, &episode->incomplete);
	if (!episode->scheduling || episode->incomplete) {
		episode->causes_ns[CAUSE_UNKNOWN] = episode->duration_ns;
		return;
	}
	thread_states_build(&trial->states, &trial->history, pid, when, &tid, 1, false);
	struct charge charge = { when,		thread_states_find(&trial->states, tid),
				 CAUSE_CPU,	CAUSE_BLOCKED,
				 CAUSE_BLOCKED, false };
	blame_charge(episode, &trial->states, &charge);
	blame_name_culprits(episode, trial->history.model);
	uint64_t unwatched_ns;
	episode->incomplete = sched_history_has_gap(&trial->history, pid, when, &unwatched_ns);
	blame_doubt(episode, unwatched_ns);
}

static const struct finding_type findings[] = {
	{ "slow", "requests", RECORDED_SWITCHES, .preset = "sched" },
	{ 0 },
};

static void explain(struct trial *trial, const struct record *stop, uint64_t start_ns)
{
	const struct analysis_context *context = trial->context;
	scoped(episode_process_deinit) struct episode_process process;
	episode_process_init(&process, model_process(context->trace->model, stop->pid));
	scoped(episode_deinit) struct episode episode = {
		.type = &request_type,
		.process = &process,
		.start_ns = start_ns,
		.offset_ns = sub_or_zero(start_ns, context->trace->start_ns),
		.duration_ns = stop->time_ns - start_ns,
		.kind = "http",
		.label = "a request",
		.facts = { stop->tid },
	};
	split(trial, &episode, stop->tid, (struct interval){ start_ns, stop->time_ns });
	episode_choose_verdict(&episode);
	scoped_buffer struct buffer sentence = { 0 };
	episode_say_causes(&sentence, &episode, NULL);
	episode.sentence = must_strdup(buffer_text(&sentence));
	if (context->on_episode)
		context->on_episode(context->taker, &episode);
	if (context->on_finding && episode.duration_ns > SLOW_NS)
		context->on_finding(context->taker,
				    &(struct finding){ findings, SEVERITY_WARNING, 1,
						       process.serial, process.pid, process.name,
						       "A request was slow.", "Look at it.",
						       .evidence_json = "{}" });
}

static struct error *write_record(void *state, const struct record *record)
{
	struct trial *trial = state;
	const struct nettrace_type *type = &record->schema->type;
	sched_history_write(&trial->history, record);
	if (record_kind(record) != RECORD_OTHER || strcmp(type->provider, HOSTING_PROVIDER) != 0)
		return NULL;
	sched_history_mark(&trial->history, record, (struct sched_mark){ .ran = true });
	if (type->id == REQUEST_START)
		must_put(&trial->starts, record->tid, MAP_VALUE(record->time_ns));
	else if (type->id == REQUEST_STOP && map_get(&trial->starts, record->tid))
		explain(trial, record, MAP_NUMBER(map_remove(&trial->starts, record->tid)));
	return NULL;
}

static void *create(const struct analysis_context *context)
{
	struct trial *trial = must_new(struct trial);
	trial->context = context;
	// Nobody knows that a request is slow before it ends, so the history is always held.
	trial->history = (struct sched_history){ .model = context->trace->model,
						 .max_bytes = TRIAL_HISTORY_BYTES,
						 .holds = 1 };
	return trial;
}

static void destroy(void *state)
{
	struct trial *trial = state;
	sched_history_deinit(&trial->history);
	thread_states_deinit(&trial->states);
	map_deinit(&trial->starts);
	free(trial);
}

const struct analysis trial_analysis = {
	.name = "trial",
	.kinds = UINT64_MAX,
	.episodes = &request_type,
	.findings = findings,
	.create = create,
	.write = write_record,
	.destroy = destroy,
};
