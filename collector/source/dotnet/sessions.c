#include "collector/source/dotnet/sessions.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/clr/counters.h"
#include "collector/clr/providers.h"
#include "collector/clr/request_events.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/plan.h"
#include "collector/diagnostics/stream_reading.h"
#include "collector/source/dotnet/claims.h"
#include "collector/source/dotnet/request_guard.h"
#include "collector/source/dotnet/stream/stream_reader.h"
#include "collector/source/dotnet/user_events/user_events.h"

#define MAX_STREAMS 20
#define FIRST_VERSION_TO_ANSWER_EARLY 11
#define PATIENCE_WITH_THE_HALTED_NS (200 * NS_PER_MS)
#define LONGEST_PAUSE_IN_A_BACKLOG_NS (300 * NS_PER_MS)
#define ONE_FLUSH_NS (110 * NS_PER_MS)
#define LONGEST_BACKLOG_NS (10 * NS_PER_S)

static struct error *start_stream(struct runtime *runtime, uint64_t claim,
				  struct session_options options, unsigned *command)
{
	struct dotnet_source *source = runtime->source;
	struct stream *stream = NULL;
	meter_guard_begin(&runtime->meter_guard, options.providers, clock_now_ns());
	TRY(stream_open(runtime, claim, &options, &stream));
	*command = stream->session.command;
	if (stream->session.buffer->size_mb < options.buffer_mb)
		log_warning("pid %" PRIu32 " gets a buffer of %" PRIu32 " MB, not %" PRIu32
			    ": its memory limit leaves no safe room for more",
			    runtime->pid, stream->session.buffer->size_mb, options.buffer_mb);
	pthread_mutex_lock(&source->lock);
	struct claim *own = claims_find(runtime, claim);
	own->sessions++;
	stream->standing = own->standing;
	stream->stop_wanted = own->until_ns != NEVER;
	stream->only_names = own->names && !own->providers.count && source->config->providers.count;
	stream->has_events = own->providers.count;
	*array_add(&runtime->streams) = stream;
	pthread_cond_signal(&runtime->changed);
	pthread_mutex_unlock(&source->lock);
	stream_reader_add(source->stream_reader, stream);
	return NULL;
}

static enum session_choice choose_way(const struct runtime *runtime, bool first)
{
	const struct recording_config *config = runtime->source->config;
	if (!runtime->source->user_events || !first)
		return SESSION_STREAM;
	// It failed before and may for ever, and each try by user_events leaks a descriptor.
	if (runtime->quiet && config->session == SESSION_AUTO)
		return SESSION_STREAM;
	// perf gives no pid for a process outside our PID namespace, so we could not match it.
	if (runtime->info.major_version >= FIRST_VERSION_WITH_FILTERS && runtime->endpoint->pid)
		return config->session;
	if (config->session == SESSION_USER_EVENTS)
		log_warning("pid %" PRIu32 " (.NET %s) is streamed: user_events need .NET 10, and "
			    "a process in our PID namespace",
			    runtime->pid, runtime->info.version);
	return SESSION_STREAM;
}

// Counters can deadlock a starting program (see startup.h), so they are turned on later. A runtime
// that is suspended at the launch port has run no managed code, and is safe.
static void set_aside_counters(const struct runtime *runtime, struct provider_list *providers,
			       struct provider_list *aside)
{
	if (runtime->arrival != BY_LAUNCH_PORT || runtime->attached)
		counter_providers_set_aside(providers, aside, aside);
}

static void make_plan(const struct runtime *runtime, enum session_choice way,
		      struct session_plan *plan)
{
	session_plan_init(plan, runtime->source->config,
			  runtime->info.major_version >= FIRST_VERSION_WITH_FILTERS, way);
	scoped(providers_deinit) struct provider_list waiting = { 0 };
	set_aside_counters(runtime, &plan->streamed, &waiting);
	set_aside_counters(runtime, &plan->by_user_events, &waiting);
	request_guard_apply(runtime, &plan->requests);
}

static bool start_user_events(struct runtime *runtime, uint64_t claim)
{
	struct dotnet_source *source = runtime->source;
	struct error *err =
		user_events_open(source->user_events, runtime, claim, &runtime->user_events);
	if (err && !error_means_gone(err))
		log_warning("pid %" PRIu32 " is streamed, since user_events failed: %s",
			    runtime->pid, err->message);
	error_free(err);
	runtime->user_events_claim = claim;
	return runtime->user_events;
}

static void declare(struct runtime *runtime, struct merger_input *input, uint64_t time_ns,
		    const char *kinds, unsigned command, bool gc_joins)
{
	struct session_info info = {
		span_of(kinds), span_of(runtime->info.version), command, gc_joins,
		command && providers_give_gcs(&runtime->source->config->providers)
	};
	merger_push_builtin(input, RECORD_SESSION, time_ns, runtime->pid, runtime->pid, &info);
	SCOPED_LOCK(&runtime->source->lock);
	runtime->session_kinds = kinds;
	runtime->command = command;
}

static struct error *start_standing_stream(struct runtime *runtime, uint64_t claim,
					   const struct session_plan *plan, bool rundown,
					   unsigned *command)
{
	const struct recording_config *config = runtime->source->config;
	char name[] = PROVIDER_EVENT_PIPE;
	struct provider_list only_rundown = { &(struct provider){ .name = name }, 1, 1 };
	struct session_options options = {
		.providers = plan->streamed.count ? &plan->streamed : &only_rundown,
		.use = rundown ? BUFFER_EVENTS_AND_RUNDOWN : plan->use,
		.buffer_mb = config->buffer_mb,
		.rundown_keywords = rundown ? RUNDOWN_NAMES : 0,
		.stacks = plan->stacks,
		.block_when_full = config->block_when_full,
	};
	struct error *err = start_stream(runtime, claim, options, command);
	if (!err || err->code != IPC_UNKNOWN_COMMAND || !config->block_when_full)
		return err;
	return error_wrap(err, ".NET %s has no --buffering-mode Block, which came with .NET 11",
			  runtime->info.version);
}

struct error *sessions_start_side(struct runtime *runtime, uint64_t claim,
				  struct session_options options)
{
	unsigned command = 0;
	struct error *err = start_stream(runtime, claim, options, &command);
	if (err)
		claims_withdraw(runtime, claim);
	return err;
}

// Its events only name code. Its claim lists no providers, so none of them goes into the trace.
static struct error *start_names_stream(struct runtime *runtime, const struct session_plan *plan)
{
	uint64_t claim = claims_add(runtime, &(struct provider_list){ NULL, 0, 0 },
				    (struct claim){ .standing = true, .names = true });
	struct session_options options = { .providers = &plan->names, .use = BUFFER_NAMES };
	return sessions_start_side(runtime, claim, options);
}

// Call it before add_main_claim: an event that both streams bring is taken from the earlier claim.
static struct error *start_gc_stream(struct runtime *runtime, const struct session_plan *plan)
{
	uint64_t claim = claims_add(runtime, &plan->gc, (struct claim){ .standing = true });
	return sessions_start_side(runtime, claim,
				   (struct session_options){ .providers = &plan->gc,
							     .use = BUFFER_GC,
							     .stacks = plan->stacks });
}

// They come by the dozen for each request, and a stack would cost several times the event.
static struct error *start_requests_stream(struct runtime *runtime, uint64_t claim,
					   const struct provider_list *providers, bool standing)
{
	const struct recording_config *config = runtime->source->config;
	struct session_options options = {
		.providers = providers,
		.use = BUFFER_EVENTS,
		.buffer_mb = standing ? config->buffer_mb : 0,
		.block_when_full = standing && config->block_when_full,
	};
	return sessions_start_side(runtime, claim, options);
}

static uint64_t add_main_claim(struct runtime *runtime, const struct provider_list *providers,
			       const struct session_plan *plan, bool rundown)
{
	bool names = plan_needs_names(runtime->source->config) && !plan->names.count;
	return claims_add(runtime, providers,
			  (struct claim){ .standing = true,
					  .names = names,
					  .gc_joins = plan->gc_joins,
					  .rundown = rundown });
}

struct error *sessions_start_standing(struct runtime *runtime, bool first,
				      struct provider_list *waiting)
{
	static const char *const kinds[2][2] = { { "none", "stream" },
						 { "user_events", "user_events+stream" } };
	const struct recording_config *config = runtime->source->config;
	struct merger_input *input = merger_add_input(runtime->source->context->merger, "session",
						      runtime->pid, INPUT_ESSENTIAL, 0);
	uint64_t begun_ns = clock_now_ns();
	scoped(providers_deinit) struct provider_list providers = { 0 };
	providers_copy(&providers, &config->providers);
	set_aside_counters(runtime, &providers, waiting);
	scoped(session_plan_deinit) struct session_plan plan;
	make_plan(runtime, choose_way(runtime, first), &plan);
	bool rundown = config->rundown == RUNDOWN_END && plan_needs_names(config);
	uint64_t claim = 0;
	if (plan.by_user_events.count) {
		// Under `auto` streams may replace them, so they need a separate claim to release.
		uint64_t own =
			config->session == SESSION_AUTO
				? claims_add(runtime, &plan.by_user_events,
					     (struct claim){ .standing = true })
				: (claim = add_main_claim(runtime, &providers, &plan, rundown));
		if (!start_user_events(runtime, own)) {
			claims_withdraw(runtime, own);
			claim = 0;
			session_plan_deinit(&plan);
			make_plan(runtime, SESSION_STREAM, &plan);
		}
	}
	struct error *err = plan.gc.count ? start_gc_stream(runtime, &plan) : NULL;
	if (plan.requests.count)
		runtime->requests_claim =
			claims_add(runtime, &plan.requests, (struct claim){ .standing = true });
	claim = claim ?: add_main_claim(runtime, &providers, &plan, rundown);

	unsigned command = runtime->user_events ? COLLECT_WITH_FILTERS : 0;
	bool streams = plan.streamed.count || rundown || waiting->count || plan.requests.count;
	if (!err && streams)
		err = start_standing_stream(runtime, claim, &plan, rundown, &command);
	if (!err && plan.names.count)
		err = start_names_stream(runtime, &plan);
	if (err) {
		claims_withdraw(runtime, claim);
		if (runtime->requests_claim)
			claims_withdraw(runtime, runtime->requests_claim);
		runtime->requests_claim = 0;
		declare(runtime, input, begun_ns, "none", 0, false);
	} else {
		declare(runtime, input, begun_ns, kinds[!!runtime->user_events][streams], command,
			plan.gc_joins);
	}
	merger_close_input(input);
	return err;
}

void sessions_start_requests(struct runtime *runtime)
{
	uint64_t claim = runtime->requests_claim;
	scoped(providers_deinit) struct provider_list providers = { 0 };
	runtime->requests_claim = 0;
	pthread_mutex_lock(&runtime->source->lock);
	if (claim && !runtime->leaving)
		providers_copy(&providers, &claims_find(runtime, claim)->providers);
	pthread_mutex_unlock(&runtime->source->lock);
	request_guard_apply_late(runtime, &providers,
				 runtime->rundown_is_whole || (runtime->arrival == BY_LAUNCH_PORT &&
							       !runtime->attached));
	struct error *err =
		providers.count ? start_requests_stream(runtime, claim, &providers, true) : NULL;
	if (err && !error_means_gone(err))
		log_warning("the requests of pid %" PRIu32 " cannot be followed: %s", runtime->pid,
			    err->message);
	error_free(err);
}

struct error *sessions_add(struct runtime *runtime, const struct provider_list *providers,
			   uint64_t request, bool standing)
{
	const struct recording_config *config = runtime->source->config;
	// No lock is needed: only this thread changes the count.
	if (runtime->streams.count >= MAX_STREAMS)
		return error_new("it already has %d sessions of ours", MAX_STREAMS);
	struct claim like = { .request = request, .standing = standing };
	scoped(providers_deinit) struct provider_list rest = { 0 };
	scoped(providers_deinit) struct provider_list of_requests = { 0 };
	providers_copy(&rest, providers);
	request_providers_leave_out_spec(&rest);
	request_providers_set_aside(&rest, &of_requests);
	if (of_requests.count)
		TRY(start_requests_stream(runtime, claims_add(runtime, &of_requests, like),
					  &of_requests, standing));
	if (!rest.count)
		return NULL;
	uint64_t claim = claims_add(runtime, &rest, like);
	struct session_options options = {
		.providers = &rest,
		.use = providers_buffer_use(&rest),
		.buffer_mb = standing ? config->buffer_mb : 0,
		.stacks = !config->no_runtime_stacks,
		.block_when_full = standing && config->block_when_full,
	};
	return sessions_start_side(runtime, claim, options);
}

static struct error *take_over(struct runtime *runtime, const struct provider_list *providers,
			       enum buffer_use use, bool stacks)
{
	if (!providers->count)
		return NULL;
	uint64_t claim = claims_add(runtime, providers, (struct claim){ .standing = true });
	claims_put_behind(runtime, claim, runtime->user_events_claim);
	struct session_options options = { .providers = providers, .use = use, .stacks = stacks };
	return sessions_start_side(runtime, claim, options);
}

// From .NET 11 on, a runtime answers before it has turned the providers on. It serves one command
// at a time, so the answer to another one tells that it has.
void sessions_await_providers(struct runtime *runtime)
{
	struct runtime_info info = { 0 };
	if (runtime->info.major_version >= FIRST_VERSION_TO_ANSWER_EARLY)
		error_free(ipc_runtime_info(runtime->endpoint, clock_now_ns() + IPC_PATIENCE_NS,
					    &info));
	runtime_info_deinit(&info);
}

static struct error *replace_user_events(struct runtime *runtime)
{
	scoped(session_plan_deinit) struct session_plan plan;
	session_plan_init_replacement(&plan, runtime->source->config);
	TRY(take_over(runtime, &plan.gc, BUFFER_GC, plan.stacks));
	return take_over(runtime, &plan.streamed, BUFFER_EVENTS, plan.stacks);
}

static void end_user_events(struct runtime *runtime)
{
	struct merger_input *input = merger_add_input(runtime->source->context->merger, "session",
						      runtime->pid, INPUT_ESSENTIAL, 0);
	scoped(session_plan_deinit) struct session_plan plan;
	session_plan_init_replacement(&plan, runtime->source->config);
	declare(runtime, input, clock_now_ns(), "stream", COLLECT_WITH_FILTERS, plan.gc_joins);
	merger_close_input(input);
	pthread_mutex_lock(&runtime->source->lock);
	claims_release(runtime, runtime->user_events_claim);
	pthread_mutex_unlock(&runtime->source->lock);
	user_events_close(take_ptr(&runtime->user_events), clock_now_ns() + IPC_PATIENCE_NS);
}

struct error *sessions_leave_rings(struct runtime *runtime)
{
	TRY(replace_user_events(runtime));
	sessions_await_providers(runtime);
	end_user_events(runtime);
	return NULL;
}

static bool has_meters(struct runtime *runtime, const struct stream *stream)
{
	SCOPED_LOCK(&runtime->source->lock);
	return providers_find(&claims_find(runtime, stream->delivery.claim)->providers,
			      PROVIDER_METRICS);
}

static bool await_safe_stop(struct runtime *runtime, const struct stream *stream)
{
	uint64_t deadline_ns = clock_now_ns() + METER_GUARD_LONGEST_WAIT_NS;
	while (meter_guard_forbids_stop(&runtime->meter_guard, clock_now_ns()) &&
	       has_meters(runtime, stream)) {
		if (!ipc_wait_slice_ms(runtime->endpoint, deadline_ns) ||
		    stream_hung_up(stream->session.fd))
			return false;
		clock_sleep_ns(10 * NS_PER_MS);
	}
	return true;
}

static void send_stop(struct runtime *runtime, struct stream *stream)
{
	bool safe = await_safe_stop(runtime, stream);
	uint64_t now_ns = clock_now_ns();
	uint64_t deadline_ns = runtime->endpoint->give_up_ns ?: now_ns + 2 * IPC_PATIENCE_NS;
	if (process_is_halted(runtime->endpoint->pid))
		deadline_ns = min_u64(deadline_ns, now_ns + PATIENCE_WITH_THE_HALTED_NS);
	stream->give_up_ns = safe ? deadline_ns : now_ns;
	stream->stop_sent_ns = now_ns;
	// A halted process reads the request when it runs again, unless it came by a port.
	if (safe && !stream_hung_up(stream->session.fd))
		error_free(ipc_stop_session(runtime->endpoint, stream->session.id, deadline_ns,
					    &stream->stop_fd));
}

void sessions_send_stops(struct runtime *runtime)
{
	array_for_each(item, &runtime->streams) {
		pthread_mutex_lock(&runtime->source->lock);
		bool due = (*item)->stop_wanted && !(*item)->ended;
		pthread_mutex_unlock(&runtime->source->lock);
		if (due && !(*item)->give_up_ns)
			send_stop(runtime, *item);
	}
}

void sessions_stop_standing(struct runtime *runtime, uint64_t deadline_ns)
{
	if (runtime->user_events)
		user_events_close(take_ptr(&runtime->user_events), deadline_ns);
	SCOPED_LOCK(&runtime->source->lock);
	array_for_each(stream, &runtime->streams)
		(*stream)->stop_wanted |= (*stream)->standing;
}

static struct error *reap(struct runtime *runtime, struct stream *stream)
{
	struct error *damage = take_ptr(&stream->damage);
	if (damage && !stream->give_up_ns)
		send_stop(runtime, stream);
	pthread_mutex_lock(&runtime->source->lock);
	claims_release(runtime, stream->delivery.claim);
	claims_find(runtime, stream->delivery.claim)->sessions--;
	pthread_mutex_unlock(&runtime->source->lock);
	const struct provider *clr = providers_find(&stream->providers, PROVIDER_CLR);
	for (size_t i = 0; clr && i < FREQUENT_KINDS; i++)
		runtime->has_stale_keywords |= clr->keywords & frequent_keywords[i] &&
					       runtime->frequent[i].level != DETAIL_FEW_STACKS;
	stream_destroy(stream);
	return error_wrap(damage, "its events are unreadable");
}

static void give_up_if_overdue(struct runtime *runtime, struct stream *stream)
{
	uint64_t deadline_ns = min_u64(stream->give_up_ns, runtime->endpoint->give_up_ns ?: NEVER);
	// The deadline is for a stuck runtime, so it is extended while data still arrives.
	uint64_t flowing_until_ns = min_u64(stream->last_read_ns + LONGEST_PAUSE_IN_A_BACKLOG_NS,
					    deadline_ns + LONGEST_BACKLOG_NS);
	if (stream->abandoned || clock_now_ns() < max_u64(deadline_ns, flowing_until_ns))
		return;
	if (!stream_hung_up(stream->session.fd))
		log_warning("pid %" PRIu32 " %s; the events that it still held are missing",
			    runtime->pid,
			    process_is_halted(runtime->endpoint->pid)
				    ? "is stopped"
				    : "did not end its session in time");
	stream_abandon(stream);
}

// A runtime ends its sessions one at a time, at 100 ms each. When only the stream of names is left,
// a periodic flush has already brought its last events, so we need not wait for its end.
static bool is_not_worth_waiting_for(struct runtime *runtime, const struct stream *stream)
{
	SCOPED_LOCK(&runtime->source->lock);
	return stream->only_names && runtime->streams.count == 1 &&
	       clock_now_ns() > stream->stop_sent_ns + ONE_FLUSH_NS;
}

struct error *sessions_tend(struct runtime *runtime, bool *standing_ended)
{
	struct error *err = NULL;
	// Only this thread changes the list, so it can be walked with the lock let go in between.
	for (size_t i = 0;;) {
		pthread_mutex_lock(&runtime->source->lock);
		struct stream *stream =
			i < runtime->streams.count ? runtime->streams.items[i] : NULL;
		bool ended = stream && stream->ended, stop_wanted = stream && stream->stop_wanted;
		if (ended)
			runtime->streams.items[i] =
				runtime->streams.items[--runtime->streams.count];
		else
			i++;
		pthread_mutex_unlock(&runtime->source->lock);
		if (!stream)
			return err;
		if (ended) {
			*standing_ended |= stream->standing && !stop_wanted;
			err = error_first(err, reap(runtime, stream));
		} else if (stream->give_up_ns && is_not_worth_waiting_for(runtime, stream)) {
			stream_abandon(stream);
		} else if (stream->give_up_ns) {
			give_up_if_overdue(runtime, stream);
		} else if (stop_wanted) {
			send_stop(runtime, stream);
		}
	}
}
