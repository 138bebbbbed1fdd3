#include "collector/source/dotnet/rundown.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/clr/events.h"
#include "collector/diagnostics/plan.h"
#include "collector/diagnostics/session.h"
#include "collector/platform/thread.h"
#include "collector/source/dotnet/request_guard.h"
#include "collector/source/dotnet/settings.h"

// Each keeps its methods in memory until the modules have come.
#define MAX_RUNDOWNS 4
// A rundown that is silent or slow for this long goes on, but no longer counts towards that limit.
#define TURN_WITHOUT_A_RECORD_NS (500 * NS_PER_MS)
#define LONGEST_TURN_NS (2 * NS_PER_S)
#define PATIENCE_NS (60 * NS_PER_S)
#define PATIENCE_WITH_THE_MERGER_NS (2 * NS_PER_S)

struct rundown {
	struct runtime *runtime;
	struct merger_input *input;
	uint64_t time_ns, waited_ns;
	uint64_t begun_ns;
	bool holds_up_requests;
	_Atomic uint64_t turn_until_ns;
};

struct merger_input *rundown_hold(struct runtime *runtime, uint64_t time_ns)
{
	// The watermark is just past the names' timestamp, so they are released as they come.
	return merger_add_input(runtime->source->context->merger, "rundown", runtime->pid,
				INPUT_ESSENTIAL, time_ns + 1);
}

static void await_merger(struct rundown *rundown)
{
	// The recording starts only after such a rundown, so nobody would make room.
	if (rundown->holds_up_requests && !merger_has_consumer(rundown->input))
		return;
	for (; rundown->waited_ns < PATIENCE_WITH_THE_MERGER_NS && merger_congested(rundown->input);
	     rundown->waited_ns += NS_PER_MS)
		clock_sleep_ns(NS_PER_MS);
}

static void keep_turn(struct rundown *rundown)
{
	rundown->turn_until_ns = min_u64(clock_now_ns() + TURN_WITHOUT_A_RECORD_NS,
					 rundown->begun_ns + LONGEST_TURN_NS);
}

static void push_code(void *context, uint64_t time_ns, const struct code_info *code)
{
	struct rundown *rundown = context;
	await_merger(rundown);
	request_guard_note_method(rundown->runtime, code->name);
	uint32_t pid = rundown->runtime->pid;
	merger_push_builtin(rundown->input, RECORD_CODE,
			    code->reason == CODE_EXISTING ? rundown->time_ns : time_ns, pid, pid,
			    code);
}

// Stamped with the present, since the merger has already passed the rundown's own time.
static void push_module(struct rundown *rundown, const struct record *record)
{
	struct runtime *runtime = rundown->runtime;
	struct record module = {
		.time_ns = clock_now_ns(),
		.schema = schemas_intern_for(runtime->source->context->schemas, &runtime->types,
					     &record->schema->type, ORIGIN_NONE),
		.pid = runtime->pid,
		.tid = runtime->pid,
		.cpu = CPU_UNKNOWN,
		.payload = record->payload,
	};
	if (module.schema)
		merger_push(rundown->input, &module);
}

static struct error *read_names(struct rundown *rundown, struct session *session)
{
	struct runtime *runtime = rundown->runtime;
	uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	TRY(session_stop(session, deadline_ns));
	while (!session->ended) {
		const struct record *record = NULL;
		TRY(session_next(session, deadline_ns, &record));
		if (!record && !session->ended &&
		    !ipc_wait_slice_ms(runtime->endpoint, deadline_ns))
			return ipc_timed_out();
		if (!record || record_kind(record) != RECORD_CLR_RUNDOWN)
			continue;
		keep_turn(rundown);
		settings_learn(runtime, record, session_pointer_size(session));
		if (plan_keeps_rundown_module(&runtime->source->config->providers, record->schema))
			push_module(rundown, record);
		SCOPED_LOCK(&runtime->methods_lock);
		method_events_add(runtime->methods, record, push_code, rundown);
	}
	if (session->lost)
		return error_new("the runtime dropped %s of them, for lack of memory",
				 text_count(session->lost).text);
	return NULL;
}

static struct error *run_session(struct rundown *rundown)
{
	struct runtime *runtime = rundown->runtime;
	// A session needs a provider. This one has a single event, at the end.
	char name[] = PROVIDER_EVENT_PIPE;
	struct provider_list providers = { &(struct provider){ .name = name }, 1, 1 };
	// The user's buffer size is for events; a small one here would lose names.
	struct session_options options = {
		.providers = &providers,
		.use = BUFFER_RUNDOWN,
		.rundown_keywords = RUNDOWN_NAMES | KEYWORD_GC,
	};
	struct schemas *schemas = schemas_create();
	struct session *session = NULL;
	struct error *err = session_open(runtime->endpoint, &options, schemas,
					 clock_now_ns() + PATIENCE_NS, &session);
	err = err ?: read_names(rundown, session);
	session_close(session);
	schemas_destroy(schemas);
	return err;
}

static size_t count_turns(const struct dotnet_source *source)
{
	size_t count = 0;
	array_for_each(other, &source->rundowns)
		count += (*other)->turn_until_ns > clock_now_ns();
	return count;
}

static bool await_turn(struct rundown *rundown)
{
	struct dotnet_source *source = rundown->runtime->source;
	SCOPED_LOCK(&source->lock);
	while (count_turns(source) >= MAX_RUNDOWNS) {
		if (rundown->runtime->leaving)
			return false;
		lock_wait_until(&source->changed, &source->lock, clock_now_ns() + 50 * NS_PER_MS);
	}
	rundown->begun_ns = clock_now_ns();
	keep_turn(rundown);
	*array_add(&source->rundowns) = rundown;
	return true;
}

static void finish(struct rundown *rundown, struct error *err)
{
	struct runtime *runtime = rundown->runtime;
	struct dotnet_source *source = runtime->source;
	// A process that has ended needs no explanation.
	if (err && !error_means_gone(err) && err->kind != ERROR_DAMAGED)
		log_warning("pid %" PRIu32 ": methods compiled earlier may lack their names: %s",
			    runtime->pid, err->message);
	bool whole = !err && rundown->begun_ns;
	error_free(err);
	pthread_mutex_lock(&runtime->methods_lock);
	method_events_flush(runtime->methods, true, push_code, rundown);
	pthread_mutex_unlock(&runtime->methods_lock);
	runtime->rundown_is_whole = whole;
	merger_close_input(rundown->input);

	SCOPED_LOCK(&source->lock);
	array_keep(item, &source->rundowns, *item != rundown);
	free(rundown);
	runtime->users--;
	pthread_cond_signal(&runtime->changed);
	pthread_cond_broadcast(&source->changed);
}

static void *run(void *context)
{
	struct rundown *rundown = context;
	finish(rundown, await_turn(rundown) ? run_session(rundown) : NULL);
	return NULL;
}

void rundown_start(struct runtime *runtime, struct merger_input *input, uint64_t time_ns)
{
	struct rundown *rundown =
		must_make(struct rundown, .runtime = runtime, .input = input, .time_ns = time_ns,
			  .holds_up_requests = runtime->requests_claim);
	pthread_mutex_lock(&runtime->source->lock);
	runtime->users++;
	pthread_mutex_unlock(&runtime->source->lock);
	struct error *err = thread_start(NULL, "braid-rundown", run, rundown);
	if (err)
		finish(rundown, err);
}

void rundown_skip(struct runtime *runtime)
{
	SCOPED_LOCK(&runtime->methods_lock);
	method_events_flush(runtime->methods, true, NULL, NULL);
}
