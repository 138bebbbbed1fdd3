#include "collector/source/dotnet/runtime.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/plan.h"
#include "collector/platform/procfs.h"
#include "collector/platform/thread.h"
#include "collector/source/dotnet/claims.h"
#include "collector/source/dotnet/pause_flag.h"
#include "collector/source/dotnet/requests.h"
#include "collector/source/dotnet/rundown.h"
#include "collector/source/dotnet/sessions.h"
#include "collector/source/dotnet/settings.h"
#include "collector/source/dotnet/stream/stream.h"

// How long the start of a recording waits: for a first answer, and then for the sessions.
#define AWAIT_ANSWER_NS (2 * NS_PER_S)
#define AWAIT_SESSIONS_NS (15 * NS_PER_S)
#define AWAIT_RUNDOWN_NS (10 * NS_PER_S)
#define TENDING_INTERVAL_NS (10 * NS_PER_MS)
#define HALTED_LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define UNSEEN_LOOK_INTERVAL_NS (5 * NS_PER_S)
#define RESUME_PATIENCE_NS (30 * NS_PER_S)
#define MAX_ANCESTORS 64
#define PATIENCE_WITH_THE_TARGETS_NS (300 * NS_PER_MS)

static bool descends_from_a_target(struct targets *targets, uint32_t pid)
{
	struct process_stat stat;
	for (int i = 0; i < MAX_ANCESTORS && pid; i++, pid = stat.parent_pid) {
		if (targets_contains(targets, pid))
			return true;
		if (!procfs_stat(pid, &stat))
			return false;
	}
	return false;
}

static bool adopt(struct targets *targets, uint32_t pid)
{
	targets_announce(targets, pid, TARGET_ADDED);
	return targets_contains(targets, pid); // It may have been excluded.
}

static bool soon_matches(struct targets *targets, uint32_t pid)
{
	uint64_t deadline_ns = clock_now_ns() + PATIENCE_WITH_THE_TARGETS_NS;
	while (!targets_contains(targets, pid)) {
		if (clock_now_ns() > deadline_ns)
			return false;
		clock_sleep_ns(10 * NS_PER_MS);
	}
	return true;
}

// Whether a runtime belongs in the recording. One that connected to us may be made a target here.
static bool admit(const struct runtime *runtime)
{
	const struct target_spec *spec = &runtime->source->config->target;
	struct targets *targets = runtime->source->context->targets;
	uint32_t pid = runtime->endpoint->pid;
	if (runtime->arrival == BY_OWN_SOCKET)
		return true;
	// Any user can connect to the launch port, so a non-descendant must run as our user.
	if (runtime->arrival == BY_LAUNCH_PORT)
		return pid &&
		       (descends_from_a_target(targets, pid) || runtime->peer.uid == geteuid()) &&
		       adopt(targets, pid);
	bool takes_all =
		spec->all || !(spec->pids.count || spec->name || spec->cgroup || spec->command);
	if (takes_all)
		return !pid || adopt(targets, pid);
	if (pid && (spec->name || spec->cgroup || spec->command))
		return soon_matches(targets, pid);
	return pid && targets_contains(targets, pid);
}

void runtime_leave(struct runtime *runtime)
{
	runtime->leaving = true;
	pthread_cond_signal(&runtime->changed);
}

static void set_awaited(struct runtime *runtime, uint64_t until_ns)
{
	SCOPED_LOCK(&runtime->source->lock);
	runtime->awaited_until_ns = until_ns;
	pthread_cond_broadcast(&runtime->source->changed);
}

// False if it is to leave instead.
static bool await_running(struct runtime *runtime)
{
	for (bool told = false; process_is_halted(runtime->endpoint->pid); told = true) {
		if (!told) {
			log_warning("pid %" PRIu32 " is stopped; its .NET events are recorded "
				    "once it runs again",
				    runtime->pid);
			set_awaited(runtime, 0);
		}
		SCOPED_LOCK(&runtime->source->lock);
		if (runtime->leaving)
			return false;
		lock_wait_until(&runtime->changed, &runtime->source->lock,
				clock_now_ns() + HALTED_LOOK_INTERVAL_NS);
		runtime->found_ns = clock_now_ns();
	}
	return true;
}

// No other source reports a process outside our PID namespace, so its start and exit are made here.
static void declare_unseen(struct runtime *runtime, enum record_kind kind)
{
	const struct runtime_info *info = &runtime->info;
	struct process_info process = {
		.reason = PROCESS_EXISTING,
		.start_ns = runtime->found_ns,
		.local_pid = info->local_pid,
		.name = span_of(info->entry_assembly[0] ? info->entry_assembly : "dotnet"),
		.command_line = span_of(info->command_line),
	};
	struct merger_input *input = merger_add_input(runtime->source->context->merger, "session",
						      runtime->pid, INPUT_ESSENTIAL, 0);
	merger_push_builtin(input, kind, clock_now_ns(), runtime->pid, runtime->pid,
			    kind == RECORD_PROCESS ? &process : NULL);
	merger_close_input(input);
}

static struct error *identify(struct runtime *runtime)
{
	struct dotnet_source *source = runtime->source;
	struct runtime_info info;
	TRY(ipc_runtime_info(runtime->endpoint, clock_now_ns() + IPC_PATIENCE_NS, &info));
	pthread_mutex_lock(&source->lock);
	runtime->info = info;
	pthread_mutex_unlock(&source->lock);
	set_awaited(runtime, clock_now_ns() + AWAIT_SESSIONS_NS);

	if (!runtime->endpoint->pid) {
		runtime->thread_ids.foreign = true;
		runtime->thread_ids.next_made_up_id = &source->next_made_up_id;
		declare_unseen(runtime, RECORD_PROCESS);
		return NULL;
	}
	struct task_status status;
	runtime->thread_ids.foreign =
		info.local_pid != runtime->pid ||
		(procfs_status(runtime->pid, &status) && status.local_id != runtime->pid);
	runtime->clock_offset_ns = clock_namespace_offset_ns(runtime->pid);
	targets_announce(source->context->targets, runtime->pid, TARGET_IS_DOTNET);
	return NULL;
}

static void resume_where_waiting(struct runtime *runtime)
{
	struct dotnet_source *source = runtime->source;
	for (;;) {
		pthread_mutex_lock(&source->lock);
		scoped_endpoint struct ipc_endpoint *port =
			runtime->waiting_ports.count
				? runtime->waiting_ports.items[--runtime->waiting_ports.count]
				: NULL;
		pthread_mutex_unlock(&source->lock);
		if (!port)
			return;
		// Past the stop's deadline the command is still sent, if a connection is at hand.
		scoped_endpoint struct ipc_endpoint *limited = ipc_endpoint_wrap(port, NULL, NULL);
		struct error *err = NULL;
		uint64_t deadline_ns = clock_now_ns() + RESUME_PATIENCE_NS;
		do {
			error_free(err);
			limited->give_up_ns = source->stop_deadline_ns;
			err = ipc_resume(limited, clock_now_ns() + NS_PER_S);
		} while (err && err->code == ETIMEDOUT && ipc_wait_slice_ms(limited, deadline_ns));
		if (err && !error_means_gone(err) && runtime->attached)
			log_warning("pid %" PRIu32 " may not have been resumed: %s", runtime->pid,
				    err->message);
		error_free(err);
	}
}

// A rundown holds a lock that some EventSources take for their first event of a kind. Requests
// would wait for it.
static void await_rundown(struct runtime *runtime)
{
	uint64_t deadline_ns = clock_now_ns() + AWAIT_RUNDOWN_NS;
	SCOPED_LOCK(&runtime->source->lock);
	while (runtime->users && !runtime->leaving &&
	       lock_wait_until(&runtime->changed, &runtime->source->lock, deadline_ns))
		continue;
}

static struct error *start_sessions(struct runtime *runtime, bool first)
{
	const struct recording_config *config = runtime->source->config;
	// A runtime that is suspended at the launch port has compiled nothing yet.
	bool wants_rundown = config->rundown == RUNDOWN_START && plan_needs_names(config) &&
			     !(first && runtime->arrival == BY_LAUNCH_PORT);
	uint64_t time_ns = first ? runtime->found_ns : clock_now_ns();
	struct merger_input *hold = wants_rundown ? rundown_hold(runtime, time_ns) : NULL;
	if (!wants_rundown)
		rundown_skip(runtime);
	scoped(providers_deinit) struct provider_list waiting = { 0 };
	struct error *err = sessions_start_standing(runtime, first, &waiting);
	if (!hold)
		sessions_start_requests(runtime);

	pthread_mutex_lock(&runtime->source->lock);
	if (!err && waiting.count)
		requests_add(runtime, REQUEST_STANDING, &waiting);
	runtime->attached |= !err;
	pthread_mutex_unlock(&runtime->source->lock);
	resume_where_waiting(runtime);
	if (!err)
		sessions_await_providers(runtime);
	if (hold && !err)
		rundown_start(runtime, hold, time_ns);
	else
		merger_close_input(hold);
	if (runtime->requests_claim) {
		await_rundown(runtime);
		sessions_start_requests(runtime);
		sessions_await_providers(runtime);
	}
	return err;
}

// Without a stream, nothing else tells that the runtime has been replaced or has ended.
static bool is_still_there(struct runtime *runtime)
{
	struct runtime_info now = { 0 };
	struct error *err =
		ipc_runtime_info(runtime->endpoint, clock_now_ns() + IPC_PATIENCE_NS, &now);
	bool same = err ? err->code == ETIMEDOUT
			: memcmp(now.cookie, runtime->info.cookie, IPC_COOKIE_SIZE) == 0;
	error_free(err);
	runtime_info_deinit(&now);
	return same;
}

static bool has_work(const struct runtime *runtime, uint64_t *wake_ns)
{
	bool work = runtime->leaving || runtime->executed || runtime->floods_rings ||
		    runtime->waiting_ports.count || (runtime->pauses > 0) != runtime->paused;
	*wake_ns = min_u64(*wake_ns, min_u64(requests_due_ns(runtime), frequent_due_ns(runtime)));
	array_for_each(item, &runtime->streams) {
		const struct stream *stream = *item;
		work |= stream->ended || (stream->stop_wanted && !stream->give_up_ns);
		if (stream->give_up_ns && !stream->abandoned)
			*wake_ns = min_u64(*wake_ns, clock_now_ns() + TENDING_INTERVAL_NS);
	}
	return work;
}

struct work {
	bool leave, verify, pause, leave_rings;
};

static struct work await_work(struct runtime *runtime)
{
	SCOPED_LOCK(&runtime->source->lock);
	uint64_t wake_ns = runtime->settings_due_ns;
	if (!runtime->endpoint->pid && !runtime->streams.count)
		wake_ns = clock_now_ns() + UNSEEN_LOOK_INTERVAL_NS;
	while (!has_work(runtime, &wake_ns) &&
	       lock_wait_until(&runtime->changed, &runtime->source->lock, wake_ns))
		continue;
	struct work work = {
		.leave = runtime->leaving,
		.verify = !runtime->streams.count && (runtime->executed || !runtime->endpoint->pid),
		.pause = runtime->pauses > 0,
		.leave_rings = runtime->floods_rings,
	};
	runtime->executed = runtime->floods_rings = false;
	return work;
}

static void pause_standing(struct runtime *runtime)
{
	sessions_stop_standing(runtime, clock_now_ns() + IPC_PATIENCE_NS);
	frequent_reset(runtime);
	SCOPED_LOCK(&runtime->source->lock);
	requests_withdraw(runtime, requests_find_kind(runtime, REQUEST_STANDING));
	array_for_each(claim, &runtime->claims)
		if (claim->standing)
			claims_release(runtime, claim->serial);
	runtime->session_kinds = "none";
}

// All processes share the kernel's rings, so one that floods them would cost the others events.
static void leave_rings(struct runtime *runtime)
{
	struct error *err = sessions_leave_rings(runtime);
	if (err) {
		log_debug("pid %" PRIu32 " stays with user_events: %s", runtime->pid, err->message);
		error_free(err);
		return;
	}
	log_info("pid %" PRIu32 " is streamed from now on: its events could crowd those of other "
		 "processes out of the kernel's rings",
		 runtime->pid);
}

static struct error *serve(struct runtime *runtime)
{
	for (bool ended = false; !ended;) {
		if (clock_now_ns() >= runtime->settings_due_ns) {
			settings_declare(runtime);
			pause_flag_find(runtime, runtime->settings_due_ns == NEVER);
		}
		struct work work = await_work(runtime);
		resume_where_waiting(runtime);
		if (work.leave || (work.verify && !is_still_there(runtime)))
			break;
		if (work.pause != runtime->paused) {
			runtime->paused = work.pause;
			if (work.pause)
				pause_standing(runtime);
			else
				TRY(start_sessions(runtime, false));
		}
		if (work.leave_rings && runtime->user_events)
			leave_rings(runtime);
		TRY(sessions_tend(runtime, &ended));
		if (!ended) {
			TRY(requests_tend(runtime));
			frequent_tend(runtime);
		}
	}
	return NULL;
}

// Whether all sessions and users are done; else it waits a little for that.
static bool await_quiet(struct runtime *runtime)
{
	SCOPED_LOCK(&runtime->source->lock);
	bool work = false;
	array_for_each(stream, &runtime->streams) {
		work |= (*stream)->ended || !(*stream)->stop_wanted;
		(*stream)->stop_wanted = true;
	}
	if (!runtime->streams.count && !runtime->users)
		return true;
	if (!work)
		lock_wait_until(&runtime->changed, &runtime->source->lock,
				clock_now_ns() + TENDING_INTERVAL_NS);
	return false;
}

static struct error *end_sessions(struct runtime *runtime)
{
	pthread_mutex_lock(&runtime->source->lock);
	runtime->leaving = true;
	if (!runtime->endpoint->give_up_ns)
		runtime->endpoint->give_up_ns = clock_now_ns() + IPC_PATIENCE_NS;
	pthread_mutex_unlock(&runtime->source->lock);

	sessions_stop_standing(runtime, NEVER);
	struct error *err = NULL;
	bool ended = false;
	do
		err = error_first(err, sessions_tend(runtime, &ended));
	while (!await_quiet(runtime));
	return err;
}

// Reports the error. Returns whether it was a real failure, and not just a process that has gone.
static bool report(struct runtime *runtime, struct error *err)
{
	struct dotnet_source *source = runtime->source;
	if (!err)
		return false;
	err = error_wrap(err, "no .NET events from pid %" PRIu32, runtime->pid);
	if (source->config->block_when_full &&
	    (err->code == IPC_UNKNOWN_COMMAND || err->code == IPC_BAD_ENCODING)) {
		dotnet_source_fail(source, err);
		return true;
	}
	// A stale or not yet served socket is normal and gets no warning; a broken handshake does.
	bool gone = error_means_gone(err);
	bool unremarkable = gone && (err->code != ECONNRESET || !source->config->target.pids.count);
	if (runtime->quiet || unremarkable || (source->stop_deadline_ns && err->code != ETIMEDOUT))
		log_debug("%s", err->message);
	else
		log_warning("%s", err->message);
	error_free(err);
	return !unremarkable;
}

static void destroy(struct runtime *runtime)
{
	array_for_each(claim, &runtime->claims)
		providers_deinit(&claim->providers);
	array_for_each(port, &runtime->waiting_ports)
		ipc_endpoint_release(*port);
	array_deinit(&runtime->claims);
	array_deinit(&runtime->streams);
	array_deinit(&runtime->waiting_ports);
	schemas_release(runtime->source->context->schemas, &runtime->types, clock_now_ns());
	requests_deinit(runtime);
	suppressions_deinit(&runtime->suppressions);
	thread_ids_deinit(&runtime->thread_ids);
	method_events_destroy(runtime->methods);
	runtime_info_deinit(&runtime->info);
	ipc_endpoint_release(runtime->endpoint);
	free(runtime);
}

static void retire(struct runtime *runtime, enum finder_outcome outcome)
{
	struct dotnet_source *source = runtime->source;
	pthread_mutex_lock(&source->lock);
	if (map_get(&source->runtimes, runtime->pid) == runtime) {
		map_remove(&source->runtimes, runtime->pid);
		candidates_take_back(&source->candidates, runtime->pid, outcome);
	}
	pthread_mutex_unlock(&source->lock);
	// Now that it is unlisted, no more ports can be added.
	resume_where_waiting(runtime);

	SCOPED_LOCK(&source->lock);
	array_keep(item, &source->alive, *item != runtime);
	destroy(runtime);
	pthread_cond_broadcast(&source->changed);
}

static void *run(void *context)
{
	struct runtime *runtime = context;
	struct error *err = NULL;
	if (admit(runtime) && await_running(runtime)) {
		err = identify(runtime);
		if (!err && runtime->source->config->faults_in_pauses)
			pause_flag_find(runtime, false);
		err = err ?: start_sessions(runtime, true);
	}
	// After a timeout, resuming would be slow too: warn first, and let retire() resume it.
	if (!err || err->code != ETIMEDOUT)
		resume_where_waiting(runtime);
	bool failed = report(runtime, err);
	set_awaited(runtime, 0);

	err = runtime->attached ? serve(runtime) : NULL;
	failed |= report(runtime, error_first(err, end_sessions(runtime)));
	if (runtime->thread_ids.next_made_up_id && !runtime->source->stop_deadline_ns)
		declare_unseen(runtime, RECORD_PROCESS_EXIT);
	enum finder_outcome outcome = runtime->attached ? FINDER_ENDED : FINDER_NOT_READY;
	retire(runtime, failed ? FINDER_FAILED : outcome);
	return NULL;
}

bool runtime_start(struct dotnet_source *source, struct ipc_endpoint *endpoint,
		   enum arrival arrival, const struct port_peer *peer, bool quiet)
{
	uint64_t now_ns = clock_now_ns();
	bool from_the_start = !source->started && !peer;
	struct runtime *runtime = must_make(
		struct runtime, .source = source, .pid = endpoint->pid ?: source->next_made_up_id++,
		.endpoint = ipc_endpoint_wrap(endpoint, NULL, NULL), .arrival = arrival,
		.peer = peer ? *peer : (struct port_peer){ 0 }, .quiet = quiet,
		.found_ns = from_the_start ? source->context->start_ns + 1 : now_ns,
		.changed = PTHREAD_COND_INITIALIZER,
		.awaited_until_ns = from_the_start ? now_ns + AWAIT_ANSWER_NS : 0,
		.session_kinds = "none", .methods_lock = PTHREAD_MUTEX_INITIALIZER,
		.methods = method_events_create());
	if (arrival == BY_LAUNCH_PORT ||
	    (arrival != BY_OWN_SOCKET && !source->config->keep_suspended))
		*array_add(&runtime->waiting_ports) = ipc_endpoint_retain(endpoint);
	struct error *err = thread_start(NULL, "braid-runtime", run, runtime);
	if (err) {
		log_error_as_warning(
			error_wrap(err, "no .NET events from pid %" PRIu32, runtime->pid));
		destroy(runtime);
		return false;
	}
	must_put(&source->runtimes, runtime->pid, runtime);
	*array_add(&source->alive) = runtime;
	return true;
}

static bool offer(struct dotnet_source *source, struct ipc_endpoint *endpoint,
		  const struct port_peer *peer, enum arrival arrival)
{
	SCOPED_LOCK(&source->lock);
	if (source->stop_deadline_ns)
		return false;
	struct runtime *known = peer->pid ? map_get(&source->runtimes, peer->pid) : NULL;
	const uint8_t *cookie = NULL;
	if (known && known->info.version)
		cookie = known->info.cookie;
	else if (known && known->peer.pid)
		cookie = known->peer.cookie;
	if (known && !known->leaving &&
	    (!cookie || memcmp(cookie, peer->cookie, IPC_COOKIE_SIZE) == 0)) {
		// Already known by another route; its thread resumes it once its sessions run.
		if (arrival == BY_PORT && source->config->keep_suspended)
			return false;
		*array_add(&known->waiting_ports) = ipc_endpoint_retain(endpoint);
		pthread_cond_signal(&known->changed);
		return true;
	}
	if (known)
		runtime_leave(map_remove(&source->runtimes, peer->pid));
	return runtime_start(source, endpoint, arrival, peer, false);
}

bool runtime_offer_launched(void *source, struct ipc_endpoint *endpoint,
			    const struct port_peer *peer)
{
	return offer(source, endpoint, peer, BY_LAUNCH_PORT);
}

bool runtime_offer_at_port(void *source, struct ipc_endpoint *endpoint,
			   const struct port_peer *peer)
{
	return offer(source, endpoint, peer, BY_PORT);
}
