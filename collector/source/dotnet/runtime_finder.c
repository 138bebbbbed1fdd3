#include "collector/source/dotnet/runtime_finder.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/ports/port_mirrors.h"
#include "collector/platform/procfs.h"
#include "collector/platform/thread.h"
#include "collector/source/dotnet/runtime.h"

// The wait between looks is a share of the time since the last sign, within these bounds.
#define WAIT_SHARE 4
#define SHORTEST_WAIT_NS (10 * NS_PER_MS)
#define LONGEST_WAIT_NS (30 * NS_PER_S)
#define LONGEST_WAIT_PER_TARGET_NS (50 * NS_PER_MS)
#define WAIT_AFTER_AN_END_NS NS_PER_S
#define WAIT_AFTER_A_FAILURE_NS (2 * NS_PER_S)
// A launched runtime is traced from its first event only if it comes by the port.
#define PATIENCE_WITH_THE_PORT_NS (2 * NS_PER_S)

struct candidate {
	uint64_t sign_ns, next_look_ns, socket_seen_ns;
	unsigned failures;
};

struct scout {
	struct dotnet_source *source;
	pthread_t thread;
	bool running;
	struct port_doubles doubles;

	// Under the source's lock.
	pthread_cond_t changed;
	struct map candidates; // All targets, by pid.
	uint64_t wake_ns;
	bool stopping;
};

static void look_at_time(struct scout *scout, struct candidate *candidate, uint64_t time_ns)
{
	candidate->next_look_ns = time_ns;
	if (time_ns < scout->wake_ns) {
		scout->wake_ns = time_ns;
		pthread_cond_signal(&scout->changed);
	}
}

static void look_again(struct scout *scout, struct candidate *candidate)
{
	uint64_t now_ns = clock_now_ns();
	uint64_t longest_ns = min_u64(LONGEST_WAIT_NS,
				      (scout->candidates.count + 1) * LONGEST_WAIT_PER_TARGET_NS);
	uint64_t wait_ns =
		min_u64(sub_or_zero(now_ns, candidate->sign_ns) / WAIT_SHARE, longest_ns);
	// On a common grid, so that many candidates share one wake-up.
	uint64_t grid_ns = wait_ns > NS_PER_S ? NS_PER_S : SHORTEST_WAIT_NS;
	look_at_time(scout, candidate, (now_ns + wait_ns) / grid_ns * grid_ns + grid_ns);
}

static void note_failure(struct scout *scout, struct candidate *candidate)
{
	uint64_t wait_ns = WAIT_AFTER_A_FAILURE_NS << min_u64(candidate->failures++, 5);
	look_at_time(scout, candidate, clock_now_ns() + wait_ns);
}

void scout_take_back(struct scout *scout, uint32_t pid, enum scout_outcome outcome)
{
	struct candidate *candidate = map_get(&scout->candidates, pid);
	if (!candidate)
		return;
	uint64_t now_ns = clock_now_ns();
	if (outcome == SCOUT_FAILED)
		note_failure(scout, candidate);
	else if (outcome == SCOUT_ENDED && now_ns > candidate->sign_ns + WAIT_AFTER_AN_END_NS)
		// A runtime that shuts down ends its sessions before it removes its socket.
		look_at_time(scout, candidate, now_ns + WAIT_AFTER_AN_END_NS);
	else
		look_again(scout, candidate);
}

static struct candidate *candidate_of(struct scout *scout, uint32_t pid)
{
	struct candidate *candidate = map_get(&scout->candidates, pid);
	if (!candidate) {
		candidate = must_new(struct candidate);
		must_put(&scout->candidates, pid, candidate);
	}
	return candidate;
}

static void on_change(void *context, uint32_t pid, enum target_change change)
{
	struct scout *scout = context;
	struct dotnet_source *source = scout->source;
	if (change == TARGET_IS_DOTNET)
		return;
	if (change == TARGET_ADDED && source->context->launch_port)
		launch_port_note_process(source->context->launch_port, pid);
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = map_get(&source->runtimes, pid);
	if (change == TARGET_REMOVED) {
		free(map_remove(&scout->candidates, pid));
		if (runtime)
			runtime_leave(runtime);
		return;
	}
	struct candidate *candidate = candidate_of(scout, pid);
	if (change == TARGET_EXECUTED) {
		*candidate = (struct candidate){ 0 };
		// The news may be older than the runtime, so it is only a reason to check.
		if (runtime) {
			runtime->executed = true;
			pthread_cond_signal(&runtime->changed);
		}
	}
	candidate->sign_ns = clock_now_ns();
	if (change == TARGET_MAY_BE_DOTNET && !candidate->failures)
		look_at_time(scout, candidate, candidate->sign_ns);
	else if (!candidate->failures)
		look_again(scout, candidate);
}

static bool was_named(const struct target_spec *spec, uint32_t pid)
{
	array_for_each(named, &spec->pids)
		if (*named == pid)
			return true;
	return false;
}

static struct error *find(struct scout *scout, uint32_t pid, struct ipc_endpoint **endpoint)
{
	struct dotnet_source *source = scout->source;
	const struct launch_port *port = source->context->launch_port;
	if (port) {
		struct listener_options options = { dotnet_source_offer_launched, source, 0, 0, 0 };
		TRY(port_doubles_cover(&scout->doubles, port, pid, &options));
	}
	if (source->config->lender) {
		error_free(dotnet_source_endpoint(source->config->lender, pid, endpoint));
		if (*endpoint)
			return NULL;
	}
	struct error *err = discovery_find(pid, endpoint);
	bool denied = err && (err->code == EACCES || err->code == EPERM);
	if (denied && was_named(&source->config->target, pid))
		return error_wrap(err,
				  "no .NET events from pid %" PRIu32 " (run as its user, or "
				  "as root)",
				  pid);
	if (err && (denied || error_means_gone(err))) {
		error_free(err);
		return NULL;
	}
	return error_wrap(err, "no .NET events from pid %" PRIu32, pid);
}

static void look_at(struct scout *scout, uint32_t pid)
{
	struct dotnet_source *source = scout->source;
	scoped_endpoint struct ipc_endpoint *endpoint = NULL;
	struct error *err = find(scout, pid, &endpoint);
	bool expected_at_port = endpoint && source->context->launch_port &&
				launch_port_is_inherited(source->context->launch_port, pid);

	SCOPED_LOCK(&source->lock);
	struct candidate *candidate = map_get(&scout->candidates, pid);
	if (!candidate || map_get(&source->runtimes, pid) || source->stop_deadline_ns) {
		error_free(err);
		return;
	}
	if (err) {
		if (!candidate->failures)
			log_warning("%s", err->message);
		error_free(err);
		note_failure(scout, candidate);
		return;
	}
	uint64_t now_ns = clock_now_ns();
	if (endpoint && !candidate->socket_seen_ns)
		candidate->socket_seen_ns = now_ns;
	if (!endpoint ||
	    (expected_at_port && now_ns < candidate->socket_seen_ns + PATIENCE_WITH_THE_PORT_NS))
		look_again(scout, candidate);
	else if (!runtime_start(source, endpoint, BY_OWN_SOCKET, NULL, candidate->failures))
		note_failure(scout, candidate);
}

static bool await_due(struct scout *scout, struct id_list *due)
{
	struct dotnet_source *source = scout->source;
	SCOPED_LOCK(&source->lock);
	while (!scout->stopping && lock_wait_until(&scout->changed, &source->lock, scout->wake_ns))
		continue;
	uint64_t now_ns = clock_now_ns();
	scout->wake_ns = NEVER;
	due->count = 0;
	map_for_each(slot, &scout->candidates) {
		struct candidate *candidate = slot->value;
		if (candidate->next_look_ns > now_ns) {
			scout->wake_ns = min_u64(scout->wake_ns, candidate->next_look_ns);
			continue;
		}
		candidate->next_look_ns = NEVER;
		if (!map_get(&source->runtimes, slot->key))
			*array_add(due) = (uint32_t)slot->key;
	}
	return !scout->stopping;
}

static void *run(void *context)
{
	struct scout *scout = context;
	struct id_list due = { 0 };
	while (await_due(scout, &due))
		array_for_each(pid, &due)
			look_at(scout, *pid);
	array_deinit(&due);
	return NULL;
}

struct scout *scout_create(struct dotnet_source *source)
{
	struct scout *scout = must_new(struct scout);
	*scout = (struct scout){ .source = source, .changed = PTHREAD_COND_INITIALIZER };
	return scout;
}

static void add_existing(struct scout *scout, uint32_t pid)
{
	const struct source_context *context = scout->source->context;
	struct process_stat stat;
	if (!procfs_stat(pid, &stat) || stat.kernel_thread)
		return;
	if (context->launch_port)
		launch_port_note_process(context->launch_port, pid);
	pthread_mutex_lock(&scout->source->lock);
	struct candidate *candidate = candidate_of(scout, pid);
	candidate->sign_ns = candidate->sign_ns ?: procfs_start_ns(stat.start_ticks);
	candidate->next_look_ns = NEVER;
	pthread_mutex_unlock(&scout->source->lock);
}

struct error *scout_start(struct scout *scout)
{
	struct targets *targets = scout->source->context->targets;
	targets_listen(targets, on_change, scout);
	size_t count = 0;
	scoped_free uint32_t *pids = targets_list(targets, &count);
	for (size_t i = 0; i < count; i++)
		add_existing(scout, pids[i]);
	for (size_t i = 0; i < count; i++)
		look_at(scout, pids[i]);
	TRY(thread_start(&scout->thread, "braid-scout", run, scout));
	scout->running = true;
	return NULL;
}

void scout_stop(struct scout *scout)
{
	pthread_mutex_lock(&scout->source->lock);
	scout->stopping = true;
	pthread_cond_signal(&scout->changed);
	pthread_mutex_unlock(&scout->source->lock);
	if (scout->running)
		pthread_join(scout->thread, NULL);
}

void scout_destroy(struct scout *scout)
{
	targets_unlisten(scout->source->context->targets, scout);
	port_doubles_deinit(&scout->doubles, scout->source->context->launch_port);
	map_deinit_freeing(&scout->candidates);
	free(scout);
}
