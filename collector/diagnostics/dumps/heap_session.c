// A runtime collects and walks its heap while it starts a session with KEYWORD_COLLECT, before that
// session streams, so the whole walk must fit its buffer. If a second session brings that keyword
// instead, the first is read during the walk and needs a fraction of the memory. But up to .NET 9
// stopping either one forces another collection, so there we take the second only at need.
#include "collector/diagnostics/dumps/heap_session.h"

#include "collector/base/clock.h"
#include "collector/clr/events.h"
#include "collector/diagnostics/session.h"
#include "collector/platform/thread.h"

#define KEYWORD_UNUSED_ON_LINUX UINT64_C(0x400) // Security.
#define KEYWORD_COLLECT UINT64_C(0x800000)
#define KEYWORDS_WALK (KEYWORD_GC | UINT64_C(0x1180000)) // Types, their names and the heap.
#define RUNDOWN_MODULES UINT64_C(0x8)

#define SHORT_SESSION_TIMEOUT_NS (10 * NS_PER_S)
#define HURRIED_END_NS NS_PER_S
#define LONGEST_UNWANTED_WALK_NS (60 * NS_PER_S)
#define CHECK_PERIOD_NS (10 * NS_PER_MS)
// A thread cannot start during a collection, so the runtime's sender must have started before it.
#define SENDER_START_NS (100 * NS_PER_MS)

struct run {
	struct ipc_endpoint *endpoint;
	const struct heap_session_options *options;
	struct schemas *schemas;
	struct session *walk;
	uint64_t opened_ns, next_stop_ns;
	bool suspended, walked; // As far as its events have been read.

	struct session *trigger;
	struct error *trigger_failure;
	_Atomic bool triggered; // The collection is over, or could not be had.
};

static struct error *open_session(struct run *run, uint64_t keywords,
				  struct session_options options, uint64_t deadline_ns,
				  struct session **out)
{
	struct provider provider = {
		.name = PROVIDER_CLR,
		.keywords = keywords,
		.level = (keywords & KEYWORDS_WALK) == KEYWORDS_WALK ? LEVEL_VERBOSE
								     : LEVEL_INFORMATIONAL,
	};
	options.providers = &(struct provider_list){ .items = &provider, .count = 1 };
	options.use = BUFFER_HEAP_WALK;
	return session_open(run->endpoint, &options, run->schemas, deadline_ns, out);
}

// A runtime sends each type once. It forgets what it sent only when a session starts while no
// session has the Type keyword, so this starts one. *command is the newest that the runtime knows.
static struct error *forget_sent_types(struct run *run, unsigned *command)
{
	uint64_t deadline_ns =
		min_u64(run->options->deadline_ns, clock_now_ns() + SHORT_SESSION_TIMEOUT_NS);
	struct session *session = NULL;
	TRY(open_session(run, KEYWORD_UNUSED_ON_LINUX, (struct session_options){ 0 }, deadline_ns,
			 &session));
	*command = session->ipc.command;
	struct error *err = session_finish(session, deadline_ns);
	session_close(session);
	return err;
}

static struct error *open_walk(struct run *run, uint64_t keywords, bool block)
{
	struct session_options options = {
		.buffer_mb = run->options->buffer_mb,
		.rundown_keywords = RUNDOWN_MODULES,
		.block_when_full = block,
	};
	TRY(open_session(run, keywords, options, run->options->deadline_ns, &run->walk));
	run->opened_ns = clock_now_ns();
	return NULL;
}

static bool blocks(const struct run *run)
{
	return run->walk && run->walk->ipc.command >= COLLECT_WITH_BLOCKING;
}

static void follow_collection(struct run *run, const struct record *record)
{
	uint32_t id = record->schema->type.id;
	if (record_kind(record) != RECORD_CLR)
		return;
	run->walked |= id == CLR_HEAP_OBJECTS;
	if (id == CLR_GC_SUSPEND_BEGIN || id == CLR_GC_RESTART_END)
		run->suspended = id == CLR_GC_SUSPEND_BEGIN;
}

static struct error *check_wanted(const struct heap_session_options *options)
{
	if (options->cancel && *options->cancel)
		return error_from_errno(ECANCELED, "taking a heap dump");
	return clock_now_ns() < options->deadline_ns ? NULL : ipc_timed_out();
}

static struct error *read_one(struct run *run)
{
	const struct record *record = NULL;
	TRY(check_wanted(run->options));
	TRY(session_next(run->walk, clock_now_ns() + CHECK_PERIOD_NS, &record));
	if (run->walk->lost)
		return error_from_errno(ENOBUFS, "the runtime dropped events");
	if (!record)
		return ipc_wait_slice_ms(run->endpoint, UINT64_MAX) ? NULL : ipc_timed_out();
	follow_collection(run, record);
	return run->options->handle(run->options->context, record, session_pointer_size(run->walk));
}

// Should we die, the next collection's events fail to be sent, which ends this session.
static void *trigger_collection(void *context)
{
	struct run *run = context;
	run->trigger_failure =
		open_session(run, KEYWORD_COLLECT | KEYWORD_GC, (struct session_options){ 0 },
			     run->options->deadline_ns, &run->trigger);
	run->triggered = true;
	return NULL;
}

static struct error *read_during_collection(struct run *run)
{
	TRY(open_walk(run, KEYWORDS_WALK, false));
	clock_sleep_ns(SENDER_START_NS);
	TRY(check_wanted(run->options));
	pthread_t thread;
	TRY(thread_start(&thread, "braid-collect", trigger_collection, run));
	struct error *err = NULL;
	while (!err && !run->triggered && !run->walk->ended)
		err = read_one(run);
	pthread_join(thread, NULL);
	return error_first(err, run->trigger_failure);
}

static struct error *start_walk(struct run *run, unsigned command, bool *may_drop)
{
	struct error *err = open_walk(run, KEYWORDS_WALK | KEYWORD_COLLECT, true);
	if (!err || err->code != IPC_UNKNOWN_COMMAND)
		return err;
	error_free(err);
	*may_drop = true;
	bool stops_without_collecting = command >= COLLECT_WITH_FILTERS;
	if (stops_without_collecting || run->options->buffer_is_tight)
		return read_during_collection(run);
	return open_walk(run, KEYWORDS_WALK | KEYWORD_COLLECT, false);
}

// A runtime serves one command at a time, so it takes the stop only after the walk. That ends the
// stream even if the collection's last event was dropped. But a Block session drops what does not
// fit once it is being stopped, so there the walk is read first.
static bool is_time_to_stop(const struct run *run)
{
	return !blocks(run) || (!run->suspended &&
				(run->walked || clock_now_ns() > run->opened_ns + IPC_PATIENCE_NS));
}

// Never waits: a runtime at a port connects again only after the walk, which may need us to read.
static struct error *try_to_stop(struct run *run)
{
	uint64_t now_ns = clock_now_ns();
	if (now_ns < run->next_stop_ns)
		return NULL;
	struct error *err = session_stop(run->walk, now_ns);
	run->next_stop_ns = err ? now_ns + CHECK_PERIOD_NS : UINT64_MAX;
	if (!err || err->code != ETIMEDOUT)
		return err;
	error_free(err);
	return NULL;
}

// The drainer would read it too, but may die with us, as when our container ends.
static void let_blocked_walk_finish(struct run *run)
{
	uint64_t give_up_ns = clock_now_ns() + LONGEST_UNWANTED_WALK_NS;
	uint64_t patient_until_ns = clock_now_ns() + IPC_PATIENCE_NS;
	while (!run->walk->ended && ipc_wait_slice_ms(run->endpoint, patient_until_ns)) {
		const struct record *record = NULL;
		error_free(try_to_stop(run));
		error_free(session_next(run->walk, clock_now_ns() + CHECK_PERIOD_NS, &record));
		if (record)
			patient_until_ns = min_u64(clock_now_ns() + IPC_PATIENCE_NS, give_up_ns);
	}
}

// While a session with KEYWORD_COLLECT remains, each new session forces a collection; while one
// with KEYWORDS_WALK remains, the next dump gets no type names. So we wait until both have ended.
static void end_sessions(struct run *run)
{
	if (blocks(run))
		let_blocked_walk_finish(run);
	struct error *unwanted = check_wanted(run->options);
	uint64_t deadline_ns =
		clock_now_ns() + (unwanted ? HURRIED_END_NS : SHORT_SESSION_TIMEOUT_NS);
	error_free(unwanted);
	if (run->walk && !blocks(run))
		error_free(session_finish(run->walk, deadline_ns));
	session_close(run->walk);
	if (run->trigger)
		error_free(session_finish(run->trigger, deadline_ns));
	session_close(run->trigger);
}

static struct error *walk(struct run *run, unsigned command, bool *may_drop)
{
	TRY(check_wanted(run->options));
	TRY(start_walk(run, command, may_drop));
	while (!run->walk->ended) {
		if (is_time_to_stop(run))
			TRY(try_to_stop(run));
		TRY(read_one(run));
	}
	return NULL;
}

struct error *heap_session_run(struct ipc_endpoint *endpoint,
			       const struct heap_session_options *options, bool *may_drop)
{
	struct run run = { .endpoint = endpoint, .options = options, .schemas = schemas_create() };
	unsigned command = 0;
	struct error *err = forget_sent_types(&run, &command);
	if (!err)
		err = walk(&run, command, may_drop);
	end_sessions(&run);
	// Again, or the next dump by another tool would get no names.
	if (run.walk && (!err || err->code == ENOBUFS))
		error_free(forget_sent_types(&run, &command));
	schemas_destroy(run.schemas);
	return err;
}
