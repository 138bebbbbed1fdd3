// Two threads are the recorder's own. The caller's takes records from the merger, through the
// model, to the sink. A supervisor decides when to stop, and stops the sources, so that a
// recording ends on time even while its sink is stuck.
#include "collector/pipeline/recorder.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/clr/events.h"
#include "collector/clr/providers.h"
#include "collector/clr/request_events.h"
#include "collector/diagnostics/ports/guardian.h"
#include "collector/pipeline/budget/governor.h"
#include "collector/pipeline/bystanders.h"
#include "collector/pipeline/config_json.h"
#include "collector/pipeline/lent_stacks.h"
#include "collector/pipeline/stop_signals.h"
#include "collector/platform/cpus.h"
#include "collector/platform/host.h"
#include "collector/platform/launch.h"
#include "collector/source/dotnet/source.h"
#include "collector/source/kernel/source.h"
#include "collector/source/kernel/watches.h"
#include "collector/source/memory/source.h"
#include "collector/source/memory/touch_inbox.h"
#include "collector/symbols/live_namer.h"
#include "collector/symbols/module_store.h"

#define TICK_MS 50
#define HURRY_NS (3 * NS_PER_S)
// A relaxed recording keeps records in the merger longer; above this rate they would not fit.
#define MOST_RELAXED_RECORDS_A_SECOND 100000
#define MERGE_MAX_WAIT_NS (10 * NS_PER_S)
#define RECORDS_PER_BATCH 16384
#define CLOCK_INTERVAL_NS (10 * NS_PER_S)
#define STOP_DEADLINE_NS NS_PER_S
#define LAST_LOOK_PATIENCE_NS (3 * NS_PER_S)
#define STOP_WITH_RUNDOWN_DEADLINE_NS (30 * NS_PER_S)
// A signal so long after the stop began is an order to give up, not a doubled key press.
#define IMPATIENCE_NS NS_PER_S
// How long a message may wait for standard error's reader: while recording, and afterwards.
#define MESSAGE_WAIT_NS (50 * NS_PER_MS)
#define LAST_MESSAGES_WAIT_NS NS_PER_S
// Above every real tid, which stays below 2^22.
#define UNTRANSLATED_TID_BASE (1u << 30)

enum {
	SOURCE_KERNEL,
	SOURCE_DOTNET,
	SOURCE_MEMORY,
	SOURCE_COUNT
};

struct recorder {
	struct recorder_options options;
	struct source_context context;
	struct pace pace;
	struct trace trace;
	struct host_identity host;
	struct namer *namer;
	struct bystanders bystanders;
	struct lent_stacks lent_stacks;
	struct launch *launch;
	struct stop_signals watch;
	struct source *sources[SOURCE_COUNT];
	struct dotnet_source *dotnet;
	struct governor *governor;
	struct config_info obtained;

	pthread_t supervisor;
	bool supervised, warned_of_tid;
	atomic_bool stopping, sources_finished, delivered;
	// Written by the supervisor, and read once it has set `sources_finished`.
	struct error *source_error;
	uint64_t stopped_ns;
	int exit_code;
};

static void prepare_process(void)
{
	// Every session and every mapped file takes a descriptor.
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	// Memory is mostly freed by another thread than took it, which strands it in idle arenas.
	mallopt(M_ARENA_MAX, 2);
}

static struct error *hold_command(struct recorder *recorder)
{
	TRY(launch_port_create(&recorder->context.launch_port));
	TRY(guardian_start(recorder->context.launch_port));
	struct launch_options options = {
		.command = recorder->context.config->target.command,
		.environment = recorder->context.launch_port->environment,
		.output_to_stderr = recorder->options.output_on_stdout,
		.signal_mask = &recorder->watch.old_mask,
	};
	return launch_create(&options, &recorder->launch);
}

static struct error *prepare(struct recorder *recorder)
{
	struct source_context *context = &recorder->context;
	const struct target_spec *target = &context->config->target;
	TRY(stop_signals_init(&recorder->watch, !recorder->options.leave_signals,
			      recorder->options.stop_on_enter && !target->command));
	if (!recorder->options.leave_signals)
		log_limit_wait(MESSAGE_WAIT_NS);
	if (target->command)
		TRY(hold_command(recorder));
	TRY(kernel_source_check(context->config));
	prepare_process();
	TRY(targets_create(target, recorder->launch ? launch_pid(recorder->launch) : 0,
			   &context->targets));

	if (recorder->options.relaxed)
		targets_relax(context->targets);

	context->schemas = schemas_create();
	context->modules = module_store_create();
	context->touches = touch_inbox_create();
	context->watches = watches_create(context->config, context->targets);
	context->merger = merger_create(&(struct merger_options){
		.memory_budget = merger_budget_for(recorder->pace.online_cpus),
		.max_wait_ns = MERGE_MAX_WAIT_NS,
		// Not /tmp, which is often memory.
		.spill_directory = getenv("TMPDIR") ?: "/var/tmp",
		.urgency = recorder->options.urgency,
		.context = recorder->options.urgency_context,
	});
	recorder->namer = live_namer_create(context->modules);
	host_identify(&recorder->host);
	recorder->trace = (struct trace){
		.clock = "CLOCK_MONOTONIC",
		.host = recorder->host.name,
		.boot_id = recorder->host.boot_id,
		.architecture = recorder->host.architecture,
		.page_size = (uint32_t)getpagesize(),
		.pid_namespace = recorder->host.pid_namespace,
		.cpu_count = recorder->host.cpu_count,
		.pointer_size = sizeof(void *),
		.managed_sample_period_ns = NS_PER_MS,
		.live = true,
		.schemas = context->schemas,
		.model = model_create(recorder->namer),
	};
	return NULL;
}

struct error *recorder_create(const struct recording_config *config,
			      const struct recorder_options *options, struct recorder **out)
{
	struct recorder *recorder =
		must_make(struct recorder, .options = *options, .context.config = config,
			  .context.parent_source = options->parent_source);
	recorder->context.pace = &recorder->pace;
	recorder->pace.may_relax = options->relaxed;
	recorder->pace.online_cpus = cpu_online_count();
	struct error *err = prepare(recorder);
	if (err)
		recorder_destroy(recorder);
	else
		*out = recorder;
	return err;
}

// Reads both clocks at once, as nearly as can be; returns the monotonic one.
static uint64_t read_clocks(struct clock_info *clock)
{
	uint64_t before_ns = clock_now_ns();
	clock->unix_ns = clock_unix_ns();
	clock->uncertainty_ns = (clock_now_ns() - before_ns + 1) / 2;
	return before_ns + clock->uncertainty_ns;
}

// While it is open the merger stands still, so whatever is then stamped "now" is not late.
static struct merger_input *open_own_input(struct recorder *recorder)
{
	return merger_add_input(recorder->context.merger, "collector", 0, INPUT_ESSENTIAL, 0);
}

static void note_clock(struct recorder *recorder)
{
	struct merger_input *input = open_own_input(recorder);
	struct clock_info clock;
	merger_push_builtin(input, RECORD_CLOCK, read_clocks(&clock), 0, 0, &clock);
	merger_close_input(input);
}

static void push_config(struct recorder *recorder, struct merger_input *input, uint64_t time_ns,
			const char *change_json)
{
	scoped_buffer struct buffer json = { 0 };
	struct config_info config = recorder->obtained;
	config_append_json(&json, recorder->context.config, &config, change_json);
	config.json = must_be_whole(&json);
	merger_push_builtin(input, RECORD_CONFIG, time_ns, 0, 0, &config);
}

void recorder_note_change(struct recorder *recorder, const char *change_json)
{
	struct merger_input *input = open_own_input(recorder);
	push_config(recorder, input, clock_now_ns(), change_json);
	merger_close_input(input);
}

static struct error *finish_sources(struct recorder *recorder)
{
	bool rundown = recorder->context.config->rundown == RUNDOWN_END;
	uint64_t deadline_ns =
		clock_now_ns() + (rundown ? STOP_WITH_RUNDOWN_DEADLINE_NS : STOP_DEADLINE_NS);
	governor_stop(recorder->governor);
	// The runtimes first, so that all of their events have the kernel's around them.
	struct error *err = NULL;
	for (size_t i = SOURCE_COUNT; i--;) {
		struct source *source = take_ptr(&recorder->sources[i]);
		if (!source)
			continue;
		source->stop(source, deadline_ns);
		err = error_first(err, source->finish(source));
	}
	return err;
}

static bool has_run_its_course(struct recorder *recorder)
{
	for (size_t i = 0; i < SOURCE_COUNT; i++)
		if (recorder->sources[i] && recorder->sources[i]->failed)
			return true;
	if (recorder->launch)
		return launch_has_ended(recorder->launch, &recorder->exit_code);
	return !recorder->options.endless && targets_exhausted(recorder->context.targets);
}

static int tick_ms(const struct recorder *recorder)
{
	// A relaxed tick comes just after the sources' common round, and so finds all of it.
	return (int)(pace_wait_ns(&recorder->pace, (TICK_MS - 2) * NS_PER_MS) / NS_PER_MS) + 2;
}

static int supervision_ms(const struct recorder *recorder)
{
	if (!recorder->pace.may_relax || !targets_are_announced(recorder->context.targets))
		return tick_ms(recorder);
	return (int)(pace_until_multiple_ns(NS_PER_S) / NS_PER_MS) + 1;
}

static void wait_for_the_end(struct recorder *recorder)
{
	uint64_t now_ns = clock_now_ns(), clock_due_ns = now_ns + CLOCK_INTERVAL_NS;
	uint64_t end_ns =
		recorder->options.duration_ns ? now_ns + recorder->options.duration_ns : UINT64_MAX;
	int end_fd = recorder->launch ? launch_end_fd(recorder->launch) : -1;
	while (now_ns < end_ns) {
		int timeout_ms =
			(int)min_u64(supervision_ms(recorder), (uint64_t)clock_ms_until(end_ns));
		if (stop_signals_wait(&recorder->watch, end_fd, timeout_ms) != STOP_NONE)
			return;
		targets_poll(recorder->context.targets);
		if (has_run_its_course(recorder))
			return;
		now_ns = clock_now_ns();
		if (now_ns >= clock_due_ns) {
			note_clock(recorder);
			clock_due_ns = now_ns + CLOCK_INTERVAL_NS;
		}
	}
}

static void *supervise(void *argument)
{
	struct recorder *recorder = argument;
	wait_for_the_end(recorder);
	if (recorder->options.before_stop)
		recorder->options.before_stop(recorder->options.context);
	recorder->stopping = true;
	uint64_t stopping_ns = clock_now_ns();
	// While the runtimes still report the code that they compile.
	kernel_source_look_at_threads(recorder->sources[SOURCE_KERNEL], LAST_LOOK_PATIENCE_NS);
	// The last look at memory judges the last touches.
	if (recorder->context.config->page_touches)
		kernel_source_flush_stacks(recorder->sources[SOURCE_KERNEL]);
	note_clock(recorder);
	recorder->source_error = finish_sources(recorder);
	recorder->stopped_ns = clock_now_ns();
	recorder->sources_finished = true;
	merger_wake(recorder->context.merger);

	while (stop_signals_wait(&recorder->watch, -1, 0) == STOP_SIGNAL)
		continue;
	while (!recorder->delivered) {
		if (stop_signals_wait(&recorder->watch, -1, -1) == STOP_SIGNAL &&
		    clock_now_ns() - stopping_ns > IMPATIENCE_NS) {
			log_warning("interrupted again; the end of the recording is not written");
			_exit(1);
		}
	}
	return NULL;
}

static struct error *start_sources(struct recorder *recorder, struct merger_input *input)
{
	struct source **kernel = &recorder->sources[SOURCE_KERNEL];
	TRY(kernel_source_start(&recorder->context, kernel));
	recorder->obtained.since_ns = clock_now_ns();
	recorder->obtained.sample_period_ns = kernel_source_sample_period_ns(*kernel);
	recorder->obtained.scheduling = kernel_source_scheduling(*kernel);
	const struct provider *clr =
		providers_find(&recorder->context.config->providers, PROVIDER_CLR);
	if (clr && clr->level >= LEVEL_INFORMATIONAL && !clr->allow_listed)
		recorder->obtained.clr_keywords = clr->keywords;
	recorder->obtained.requests =
		providers_find(&recorder->context.config->providers, PROVIDER_HOSTING) != NULL;
	push_config(recorder, input, recorder->trace.start_ns, NULL);
	TRY(dotnet_source_start(&recorder->context, &recorder->dotnet));
	recorder->sources[SOURCE_DOTNET] = dotnet_source_base(recorder->dotnet);
	recorder->governor =
		governor_create(&recorder->context, recorder->trace.model, recorder->dotnet);
	if (recorder->launch)
		TRY(launch_release(recorder->launch));
	if (recorder->context.config->memory)
		TRY(memory_source_start(&recorder->context, &recorder->sources[SOURCE_MEMORY]));
	// Only now is it known which processes have a runtime.
	if (!recorder->launch && !recorder->options.no_first_look)
		kernel_source_look_at_threads(*kernel, 0);
	return NULL;
}

struct error *recorder_start(struct recorder *recorder)
{
	struct clock_info clock;
	recorder->trace.start_ns = recorder->context.start_ns = read_clocks(&clock);
	recorder->trace.start_unix_ns = clock.unix_ns;
	struct merger_input *input = open_own_input(recorder);
	merger_push_builtin(input, RECORD_CLOCK, recorder->trace.start_ns, 0, 0, &clock);
	struct error *err = start_sources(recorder, input);
	merger_close_input(input);
	if (err)
		return err;
	int code = pthread_create(&recorder->supervisor, NULL, supervise, recorder);
	recorder->supervised = code == 0;
	return code ? error_from_errno(code, "starting a thread") : NULL;
}

static void translate_tid(struct recorder *recorder, struct record *record)
{
	uint32_t tid = model_translate_tid(recorder->trace.model, record->pid, record->tid);
	if (!tid && !recorder->warned_of_tid) {
		log_warning(
			"thread %u of pid %u was gone before its id outside its PID namespace was "
			"learnt; such threads get ids from %u up",
			record->tid, record->pid, UNTRANSLATED_TID_BASE);
		recorder->warned_of_tid = true;
	}
	record->tid = tid ?: UNTRANSLATED_TID_BASE | record->tid;
	record->flags &= ~RECORD_LOCAL_TID;
}

struct delivery {
	struct sink *sink; // NULL once it is done or has failed.
	struct error *error;
	uint64_t last_ns;
	uint64_t count, counted_since_ns;
};

static void check_sink(struct recorder *recorder, struct delivery *delivery, struct error *err)
{
	if (likely(!err && !delivery->sink->done))
		return;
	delivery->error = err;
	delivery->sink = NULL;
	recorder_stop(recorder);
}

// Returns whether more is ready.
static bool deliver_batch(struct recorder *recorder, struct delivery *delivery)
{
	for (unsigned i = 0; i < RECORDS_PER_BATCH; i++) {
		struct record *record = merger_next(recorder->context.merger);
		if (!record)
			return false;
		delivery->count++;
		if (!delivery->sink)
			continue;
		if (record->flags & RECORD_LOCAL_TID)
			translate_tid(recorder, record);
		if (record->flags & (RECORD_LENDS_STACK | RECORD_BORROWS_STACK))
			lent_stacks_apply(&recorder->lent_stacks, record);
		if (record_properties(record)->builtin)
			model_apply(recorder->trace.model, record);
		if (record->flags & RECORD_INTERNAL)
			continue;
		delivery->last_ns = record->time_ns;
		governor_write(recorder->governor, record);
		check_sink(recorder, delivery, delivery->sink->write(delivery->sink, record));
	}
	return true;
}

static void watch_rate(struct recorder *recorder, struct delivery *delivery, uint64_t now_ns)
{
	if (delivery->count > MOST_RELAXED_RECORDS_A_SECOND)
		recorder_hurry(recorder);
	else if (now_ns < delivery->counted_since_ns + NS_PER_S)
		return;
	delivery->count = 0;
	delivery->counted_since_ns = now_ns;
}

static void deliver(struct recorder *recorder, struct delivery *delivery)
{
	struct merger *merger = recorder->context.merger;
	uint64_t advance_due_ns = 0;
	for (bool more = false; !recorder->sources_finished;) {
		merger_collect(merger, clock_now_ns(), more ? 0 : tick_ms(recorder));
		more = deliver_batch(recorder, delivery);
		uint64_t now_ns = clock_now_ns();
		watch_rate(recorder, delivery, now_ns);
		if (now_ns < advance_due_ns)
			continue;
		advance_due_ns = now_ns + TICK_MS * NS_PER_MS / 2;
		governor_advance(recorder->governor, merger_position(merger), now_ns);
		module_store_advance(recorder->context.modules, merger_position(merger));
		bystanders_sweep(&recorder->bystanders, recorder->trace.model,
				 merger_position(merger), now_ns);
		struct sink *sink = delivery->sink;
		if (sink && sink->advance)
			check_sink(recorder, delivery,
				   sink->advance(sink, merger_position(merger)));
	}
	merger_collect_all(merger);
	while (delivery->sink && deliver_batch(recorder, delivery))
		continue;
}

static struct error *join_supervisor(struct recorder *recorder)
{
	recorder->delivered = true;
	stop_signals_request(&recorder->watch);
	pthread_join(recorder->supervisor, NULL);
	recorder->supervised = false;
	return take_ptr(&recorder->source_error);
}

struct error *recorder_run(struct recorder *recorder, struct sink *sink)
{
	struct delivery delivery = { .sink = sink, .last_ns = recorder->trace.start_ns };
	deliver(recorder, &delivery);
	if (!recorder->options.leave_signals)
		log_limit_wait(LAST_MESSAGES_WAIT_NS);
	uint64_t end_ns = max_u64(delivery.last_ns, delivery.sink ? recorder->stopped_ns : 0);
	struct error *err = error_first(delivery.error, sink_finish(sink, end_ns));
	return error_first(err, join_supervisor(recorder));
}

void recorder_stop(struct recorder *recorder)
{
	stop_signals_request(&recorder->watch);
}

void recorder_hurry(struct recorder *recorder)
{
	recorder->pace.brisk_until_ns = clock_now_ns() + HURRY_NS;
}

void recorder_expedite(struct recorder *recorder, uint32_t pid, uint64_t until_ns)
{
	merger_expedite(recorder->context.merger, pid, until_ns);
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	if (recorder->supervised) {
		recorder_stop(recorder);
		deliver(recorder, &(struct delivery){ 0 });
		error_free(join_supervisor(recorder));
	}
	error_free(finish_sources(recorder));
	launch_destroy(recorder->launch);
	launch_port_destroy(recorder->context.launch_port);
	bystanders_deinit(&recorder->bystanders);
	lent_stacks_deinit(&recorder->lent_stacks);
	model_destroy(recorder->trace.model);
	live_namer_destroy(recorder->namer);
	module_store_destroy(recorder->context.modules);
	governor_destroy(recorder->governor);
	watches_destroy(recorder->context.watches);
	touch_inbox_destroy(recorder->context.touches);
	merger_destroy(recorder->context.merger);
	schemas_destroy(recorder->context.schemas);
	targets_destroy(recorder->context.targets);
	stop_signals_deinit(&recorder->watch);
	free(recorder);
}

int recorder_exit_code(const struct recorder *recorder)
{
	return recorder->exit_code;
}

struct trace *recorder_trace(struct recorder *recorder)
{
	return &recorder->trace;
}

struct targets *recorder_targets(struct recorder *recorder)
{
	return recorder->context.targets;
}

struct dotnet_source *recorder_dotnet(struct recorder *recorder)
{
	return recorder->dotnet;
}

struct governor *recorder_governor(struct recorder *recorder)
{
	return recorder->governor;
}

bool recorder_lacks_kernel_events(const struct recorder *recorder)
{
	const struct recording_config *config = recorder->context.config;
	return (config->sched && recorder->obtained.scheduling != SCHEDULING_FULL) ||
	       (config->cpu_sampling && !recorder->obtained.sample_period_ns);
}

bool recorder_stopping(const struct recorder *recorder)
{
	return recorder->stopping;
}
