#include "tests/unit/script.h"

static void check(struct error *err)
{
	if (err)
		abort();
}

void script_keep(struct script *script, struct buffer *text)
{
	json_array_append_new(script->lines,
			      must(json_loads(buffer_text(text), JSON_ALLOW_NUL, NULL)));
	buffer_deinit(text);
}

static void keep_episode(void *script, const struct episode *episode)
{
	struct buffer text = { 0 };
	episode->type->put_json(&(struct json){ .out = &text }, NULL, episode, true);
	script_keep(script, &text);
}

static void keep_summary(void *script, const struct pause_summary *summary)
{
	struct buffer text = { 0 };
	pause_summary_put_json(&(struct json){ .out = &text }, summary);
	script_keep(script, &text);
}

struct script *script_create(enum scheduling_detail scheduling, struct script_options options)
{
	struct script *script = must_new(struct script);
	script->trace = (struct trace){ .pointer_size = 8,
					.live = options.endless,
					.host = "",
					.schemas = schemas_create(),
					.model = model_create(NULL) };
	script->origin = ORIGIN_STREAM;
	script->lines = json_array();
	script->own = (struct pauses_options){ NULL, options.all_suspensions, keep_summary };
	struct analysis_context context = { .trace = &script->trace,
					    .only = options.analysis ?: &gc_analysis,
					    .endless = options.endless,
					    .lanes_from_ns = options.lanes_from_ns,
					    .options = &script->own,
					    .on_episode = keep_episode,
					    .taker = script };
	script->sink = options.create_sink ? options.create_sink(&script->trace)
					   : analyses_create(&context);
	script_builtin(script, 0, RECORD_CONFIG, 0,
		       &(struct config_info){ .scheduling = scheduling });
	return script;
}

void script_destroy(struct script *script)
{
	sink_destroy(script->sink);
	model_destroy(script->trace.model);
	schemas_destroy(script->trace.schemas);
	buffer_deinit(&script->storage);
	json_decref(script->lines);
	free(script);
}

json_t *script_finish(struct script *script)
{
	check(sink_finish(script->sink, 10 * NS_PER_S));
	return json_array_get(script->lines, 0);
}

static uint32_t pid_of(uint32_t tid)
{
	return tid / 100 == 1 ? SCRIPT_PID : tid;
}

static struct record make(struct script *script, uint64_t us, enum record_kind kind, uint32_t tid,
			  const void *fields)
{
	return builtin_record(kind, us * NS_PER_US, pid_of(tid), tid, fields, &script->storage);
}

void script_builtin(struct script *script, uint64_t us, enum record_kind kind, uint32_t tid,
		    const void *fields)
{
	struct record record = make(script, us, kind, tid, fields);
	model_apply(script->trace.model, &record);
	check(script->sink->write(script->sink, &record));
}

void script_payload(struct script *script, uint64_t us, uint32_t tid, uint32_t id,
		    struct span payload)
{
	struct nettrace_type type = { .provider = script->provider ?: PROVIDER_CLR,
				      .name = "",
				      .id = id };
	struct record record = {
		.time_ns = us * NS_PER_US,
		.schema = schemas_intern(script->trace.schemas, &type, script->origin),
		.pid = pid_of(tid),
		.tid = tid,
		.payload = payload,
	};
	check(script->sink->write(script->sink, &record));
}

void script_sample(struct script *script, uint64_t us, uint32_t tid, uint64_t address)
{
	struct record record = make(script, us, RECORD_CPU_SAMPLE, tid, &(struct cpu_sample){ 1 });
	record.frames = &address;
	record.frame_count = 1;
	check(script->sink->write(script->sink, &record));
}

void script_switch(struct script *script, uint64_t us, struct script_switch step)
{
	uint32_t previous = script->on_cpu[step.cpu];
	bool target = pid_of(step.to) == SCRIPT_PID;
	uint64_t left_us = target ? script->left_us[step.to] : 0;
	uint64_t off_us = left_us ? us - left_us : 0;
	struct context_switch fields = {
		.off_ns = off_us * NS_PER_US,
		.ready_ns = (step.woken_us ? us - step.woken_us : off_us) * NS_PER_US,
		.waker_tid = step.waker,
		.previous_tid = previous,
		.previous_state = step.leaving,
	};
	if (pid_of(previous) == SCRIPT_PID)
		script->left_us[previous] = us;
	script->on_cpu[step.cpu] = step.to;
	if (step.to)
		model_thread(script->trace.model, pid_of(step.to), step.to);
	struct record record = make(script, us, target ? RECORD_TARGET_SWITCH : RECORD_OTHER_SWITCH,
				    step.to, &fields);
	record.cpu = step.cpu;
	check(script->sink->write(script->sink, &record));
}
