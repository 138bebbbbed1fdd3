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

struct runtime_finder {
	struct dotnet_source *source;
	pthread_t thread;
	bool running;
	struct port_mirrors mirrors;

	// Under the source's lock.
	pthread_cond_t changed;
	struct map candidates; // All targets, by pid.
	uint64_t wake_ns;
	bool stopping;
};

static void look_at_time(struct runtime_finder *finder, struct candidate *candidate,
			 uint64_t time_ns)
{
	candidate->next_look_ns = time_ns;
	if (time_ns < finder->wake_ns) {
		finder->wake_ns = time_ns;
		pthread_cond_signal(&finder->changed);
	}
}

static void look_again(struct runtime_finder *finder, struct candidate *candidate)
{
	uint64_t now_ns = clock_now_ns();
	uint64_t longest_ns = min_u64(LONGEST_WAIT_NS,
				      (finder->candidates.count + 1) * LONGEST_WAIT_PER_TARGET_NS);
	uint64_t wait_ns =
		min_u64(sub_or_zero(now_ns, candidate->sign_ns) / WAIT_SHARE, longest_ns);
	// On a common grid, so that many candidates share one wake-up.
	uint64_t grid_ns = wait_ns > NS_PER_S ? NS_PER_S : SHORTEST_WAIT_NS;
	look_at_time(finder, candidate, (now_ns + wait_ns) / grid_ns * grid_ns + grid_ns);
}

static void note_failure(struct runtime_finder *finder, struct candidate *candidate)
{
	uint64_t wait_ns = WAIT_AFTER_A_FAILURE_NS << min_u64(candidate->failures++, 5);
	look_at_time(finder, candidate, clock_now_ns() + wait_ns);
}

void runtime_finder_take_back(struct runtime_finder *finder, uint32_t pid,
			      enum finder_outcome outcome)
{
	struct candidate *candidate = map_get(&finder->candidates, pid);
	if (!candidate)
		return;
	uint64_t now_ns = clock_now_ns();
	if (outcome == FINDER_FAILED)
		note_failure(finder, candidate);
	else if (outcome == FINDER_ENDED && now_ns > candidate->sign_ns + WAIT_AFTER_AN_END_NS)
		// A runtime that shuts down ends its sessions before it removes its socket.
		look_at_time(finder, candidate, now_ns + WAIT_AFTER_AN_END_NS);
	else
		look_again(finder, candidate);
}

static struct candidate *candidate_of(struct runtime_finder *finder, uint32_t pid)
{
	struct candidate *candidate = map_get(&finder->candidates, pid);
	if (!candidate) {
		candidate = must_new(struct candidate);
		must_put(&finder->candidates, pid, candidate);
	}
	return candidate;
}

static void on_change(void *context, uint32_t pid, enum target_change change)
{
	struct runtime_finder *finder = context;
	struct dotnet_source *source = finder->source;
	if (change == TARGET_IS_DOTNET)
		return;
	if (change == TARGET_ADDED && source->context->launch_port)
		launch_port_note_process(source->context->launch_port, pid);
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = map_get(&source->runtimes, pid);
	if (change == TARGET_REMOVED) {
		free(map_remove(&finder->candidates, pid));
		if (runtime)
			runtime_leave(runtime);
		return;
	}
	struct candidate *candidate = candidate_of(finder, pid);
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
		look_at_time(finder, candidate, candidate->sign_ns);
	else if (!candidate->failures)
		look_again(finder, candidate);
}

static bool was_named(const struct target_spec *spec, uint32_t pid)
{
	array_for_each(named, &spec->pids)
		if (*named == pid)
			return true;
	return false;
}

static struct error *find(struct runtime_finder *finder, uint32_t pid,
			  struct ipc_endpoint **endpoint)
{
	struct dotnet_source *source = finder->source;
	const struct launch_port *port = source->context->launch_port;
	if (port) {
		struct listener_options options = { dotnet_source_offer_launched, source, 0, 0, 0 };
		TRY(port_mirrors_cover(&finder->mirrors, port, pid, &options));
	}
	if (source->config->parent_source) {
		error_free(dotnet_source_endpoint(source->config->parent_source, pid, endpoint));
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

static void look_at(struct runtime_finder *finder, uint32_t pid)
{
	struct dotnet_source *source = finder->source;
	scoped_endpoint struct ipc_endpoint *endpoint = NULL;
	struct error *err = find(finder, pid, &endpoint);
	bool expected_at_port = endpoint && source->context->launch_port &&
				launch_port_is_inherited(source->context->launch_port, pid);

	SCOPED_LOCK(&source->lock);
	struct candidate *candidate = map_get(&finder->candidates, pid);
	if (!candidate || map_get(&source->runtimes, pid) || source->stop_deadline_ns) {
		error_free(err);
		return;
	}
	if (err) {
		if (!candidate->failures)
			log_warning("%s", err->message);
		error_free(err);
		note_failure(finder, candidate);
		return;
	}
	uint64_t now_ns = clock_now_ns();
	if (endpoint && !candidate->socket_seen_ns)
		candidate->socket_seen_ns = now_ns;
	if (!endpoint ||
	    (expected_at_port && now_ns < candidate->socket_seen_ns + PATIENCE_WITH_THE_PORT_NS))
		look_again(finder, candidate);
	else if (!runtime_start(source, endpoint, BY_OWN_SOCKET, NULL, candidate->failures))
		note_failure(finder, candidate);
}

static bool await_due(struct runtime_finder *finder, struct id_list *due)
{
	struct dotnet_source *source = finder->source;
	SCOPED_LOCK(&source->lock);
	while (!finder->stopping &&
	       lock_wait_until(&finder->changed, &source->lock, finder->wake_ns))
		continue;
	uint64_t now_ns = clock_now_ns();
	finder->wake_ns = NEVER;
	due->count = 0;
	map_for_each(slot, &finder->candidates) {
		struct candidate *candidate = slot->value;
		if (candidate->next_look_ns > now_ns) {
			finder->wake_ns = min_u64(finder->wake_ns, candidate->next_look_ns);
			continue;
		}
		candidate->next_look_ns = NEVER;
		if (!map_get(&source->runtimes, slot->key))
			*array_add(due) = (uint32_t)slot->key;
	}
	return !finder->stopping;
}

static void *run(void *context)
{
	struct runtime_finder *finder = context;
	struct id_list due = { 0 };
	while (await_due(finder, &due))
		array_for_each(pid, &due)
			look_at(finder, *pid);
	array_deinit(&due);
	return NULL;
}

struct runtime_finder *runtime_finder_create(struct dotnet_source *source)
{
	struct runtime_finder *finder = must_new(struct runtime_finder);
	*finder = (struct runtime_finder){ .source = source, .changed = PTHREAD_COND_INITIALIZER };
	return finder;
}

static void add_existing(struct runtime_finder *finder, uint32_t pid)
{
	const struct source_context *context = finder->source->context;
	struct process_stat stat;
	if (!procfs_stat(pid, &stat) || stat.kernel_thread)
		return;
	if (context->launch_port)
		launch_port_note_process(context->launch_port, pid);
	pthread_mutex_lock(&finder->source->lock);
	struct candidate *candidate = candidate_of(finder, pid);
	candidate->sign_ns = candidate->sign_ns ?: procfs_start_ns(stat.start_ticks);
	candidate->next_look_ns = NEVER;
	pthread_mutex_unlock(&finder->source->lock);
}

struct error *runtime_finder_start(struct runtime_finder *finder)
{
	struct targets *targets = finder->source->context->targets;
	targets_listen(targets, on_change, finder);
	size_t count = 0;
	scoped_free uint32_t *pids = targets_list(targets, &count);
	for (size_t i = 0; i < count; i++)
		add_existing(finder, pids[i]);
	for (size_t i = 0; i < count; i++)
		look_at(finder, pids[i]);
	TRY(thread_start(&finder->thread, "braid-finder", run, finder));
	finder->running = true;
	return NULL;
}

void runtime_finder_stop(struct runtime_finder *finder)
{
	pthread_mutex_lock(&finder->source->lock);
	finder->stopping = true;
	pthread_cond_signal(&finder->changed);
	pthread_mutex_unlock(&finder->source->lock);
	if (finder->running)
		pthread_join(finder->thread, NULL);
}

void runtime_finder_destroy(struct runtime_finder *finder)
{
	targets_unlisten(finder->source->context->targets, finder);
	port_mirrors_deinit(&finder->mirrors, finder->source->context->launch_port);
	map_deinit_freeing(&finder->candidates);
	free(finder);
}
