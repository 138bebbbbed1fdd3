#include "collector/source/dotnet_source.h"

#include <inttypes.h>

#include "collector/dotnet/discovery.h"
#include "collector/dotnet/launch_port.h"
#include "collector/dotnet/providers.h"
#include "collector/source/dotnet/pump.h"
#include "collector/source/dotnet/runtime.h"
#include "collector/source/dotnet/scout.h"
#include "collector/source/dotnet/sessions.h"
#include "collector/source/dotnet/user_events.h"

#define PATIENCE_AFTER_A_FAILED_START_NS NS_PER_S

void dotnet_source_fail(struct dotnet_source *source, struct error *err)
{
	SCOPED_LOCK(&source->lock);
	source->failure = error_first(source->failure, err);
	source->base.failed = true;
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
		// It was reached another way first, and is resumed once that has its sessions.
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

bool dotnet_source_offer_launched(void *source, struct ipc_endpoint *endpoint,
				  const struct port_peer *peer)
{
	return offer(source, endpoint, peer, BY_LAUNCH_PORT);
}

static bool offer_at_port(void *source, struct ipc_endpoint *endpoint, const struct port_peer *peer)
{
	return offer(source, endpoint, peer, BY_PORT);
}

static struct error *dial_port(struct dotnet_source *source, const char *path)
{
	scoped_endpoint struct ipc_endpoint *endpoint = NULL;
	TRY(discovery_open_path(path, &endpoint));
	SCOPED_LOCK(&source->lock);
	if (!runtime_start(source, endpoint, BY_NAMED_SOCKET, NULL, false))
		return error_new("could not attach to the runtime behind %s", path);
	return NULL;
}

static struct error *open_ports(struct dotnet_source *source)
{
	const struct target_spec *target = &source->config->target;
	if (target->port_path && target->port_connect) {
		TRY(dial_port(source, target->port_path));
	} else if (target->port_path) {
		struct listener_options options = {
			.offer = offer_at_port,
			.context = source,
			.max_runtimes = target->port_max_connections,
			.keep_suspended = source->config->keep_suspended,
		};
		TRY(listener_create(target->port_path, &options, &source->port));
	}
	if (!source->context->launch_port)
		return NULL;
	struct listener_options options = { .offer = dotnet_source_offer_launched,
					    .context = source };
	return listener_create_on(launch_port_socket(source->context->launch_port), &options,
				  &source->launch_port);
}

static struct error *await_attached(struct dotnet_source *source)
{
	SCOPED_LOCK(&source->lock);
	source->started = true;
	for (;;) {
		uint64_t until_ns = 0;
		array_for_each(runtime, &source->alive)
			until_ns = max_u64(until_ns, (*runtime)->awaited_until_ns);
		if (source->failure || !lock_wait_until(&source->changed, &source->lock, until_ns))
			return take_ptr(&source->failure);
	}
}

static void stop(struct source *base, uint64_t deadline_ns)
{
	struct dotnet_source *source = CONTAINER_OF(base, struct dotnet_source, base);
	SCOPED_LOCK(&source->lock);
	source->stop_deadline_ns = deadline_ns;
	array_for_each(runtime, &source->alive) {
		(*runtime)->endpoint->give_up_ns = deadline_ns;
		runtime_leave(*runtime);
	}
}

static void free_suppression(struct suppression *suppression)
{
	if (suppression)
		providers_deinit(&suppression->providers);
	free(suppression);
}

void dotnet_source_end_suppression(struct dotnet_source *source, uint32_t pid)
{
	free_suppression(map_remove(&source->suppressions, pid));
}

static struct error *finish(struct source *base)
{
	struct dotnet_source *source = CONTAINER_OF(base, struct dotnet_source, base);
	if (!source->stop_deadline_ns)
		stop(base, clock_now_ns() + PATIENCE_AFTER_A_FAILED_START_NS);
	scout_stop(source->scout);
	pthread_mutex_lock(&source->lock);
	while (source->alive.count)
		pthread_cond_wait(&source->changed, &source->lock);
	pthread_mutex_unlock(&source->lock);

	listener_destroy(source->port);
	listener_destroy(source->launch_port);
	scout_destroy(source->scout);
	stream_pump_destroy(source->pump);
	user_events_destroy(source->user_events);
	map_for_each(slot, &source->suppressions)
		free_suppression(slot->value);
	map_deinit(&source->suppressions);
	map_deinit(&source->runtimes);
	array_deinit(&source->alive);
	struct error *failure = source->failure;
	free(source);
	return failure;
}

static struct error *start(struct dotnet_source *source)
{
	TRY(stream_pump_create(source, &source->pump));
	TRY(user_events_create(source, &source->user_events));
	TRY(open_ports(source));
	TRY(scout_start(source->scout));
	return await_attached(source);
}

struct error *dotnet_source_start(const struct source_context *context, struct dotnet_source **out)
{
	struct dotnet_source *source = must_new(struct dotnet_source);
	*source = (struct dotnet_source){
		.base = { .stop = stop, .finish = finish },
		.context = context,
		.config = context->config,
		.next_made_up_id = MAX_REAL_PID,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	source->scout = scout_create(source);
	struct error *err = start(source);
	if (err)
		return error_first(err, finish(&source->base));
	*out = source;
	return NULL;
}

struct source *dotnet_source_base(struct dotnet_source *source)
{
	return &source->base;
}

struct attached_runtime *dotnet_source_list(struct dotnet_source *source, size_t *count)
{
	SCOPED_LOCK(&source->lock);
	struct attached_runtime *list =
		must_new_array(struct attached_runtime, source->alive.count);
	*count = 0;
	array_for_each(item, &source->alive) {
		const struct runtime *runtime = *item;
		if (!runtime->attached || runtime->leaving)
			continue;
		struct runtime_info info = runtime->info;
		info.command_line = must_strdup(info.command_line);
		info.architecture = must_strdup(info.architecture);
		info.entry_assembly = must_strdup(info.entry_assembly);
		info.version = must_strdup(info.version);
		list[(*count)++] =
			(struct attached_runtime){ runtime->pid, info, runtime->session_kinds,
						   runtime->command };
	}
	return list;
}

void attached_runtimes_free(struct attached_runtime *runtimes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		runtime_info_deinit(&runtimes[i].info);
	free(runtimes);
}

// With the lock held.
static struct error *find_attached(struct dotnet_source *source, uint32_t pid, struct runtime **out)
{
	*out = map_get(&source->runtimes, pid);
	if (*out && (*out)->attached && !(*out)->leaving)
		return NULL;
	struct error *err = error_new("pid %" PRIu32 " is not an attached .NET process", pid);
	err->code = ESRCH;
	return err;
}

struct error *dotnet_source_endpoint(struct dotnet_source *source, uint32_t pid,
				     struct ipc_endpoint **out)
{
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = NULL;
	TRY(find_attached(source, pid, &runtime));
	*out = ipc_endpoint_wrap(runtime->endpoint, NULL, NULL);
	return NULL;
}

struct error *dotnet_source_add_session(struct dotnet_source *source, uint32_t pid,
					const struct provider_list *providers, uint64_t *handle)
{
	struct runtime *runtime = NULL;
	pthread_mutex_lock(&source->lock);
	struct error *err = find_attached(source, pid, &runtime);
	if (!err)
		runtime->users++;
	pthread_mutex_unlock(&source->lock);
	if (err)
		return err;
	err = sessions_add(runtime, providers, handle);
	SCOPED_LOCK(&source->lock);
	runtime->users--;
	pthread_cond_signal(&runtime->changed);
	return error_wrap(err, "adding a session to pid %" PRIu32, pid);
}

void dotnet_source_remove_session(struct dotnet_source *source, uint64_t handle)
{
	SCOPED_LOCK(&source->lock);
	array_for_each(runtime, &source->alive)
		sessions_release_claim(*runtime, handle);
}

void dotnet_source_suppress(struct dotnet_source *source, uint32_t pid,
			    const struct provider_list *providers, uint64_t until_ns)
{
	struct suppression *suppression = must_new(struct suppression);
	providers_copy(&suppression->providers, providers);
	suppression->from_ns = clock_now_ns();
	suppression->until_ns = until_ns;
	SCOPED_LOCK(&source->lock);
	dotnet_source_end_suppression(source, pid);
	if (pid && !map_get(&source->runtimes, pid)) {
		free_suppression(suppression);
		return;
	}
	must_put(&source->suppressions, pid, suppression);
	source->claims_version++;
}

struct error *dotnet_source_pause(struct dotnet_source *source, uint32_t pid, bool paused)
{
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = NULL;
	TRY(find_attached(source, pid, &runtime));
	runtime->pause_wanted = paused;
	pthread_cond_signal(&runtime->changed);
	return NULL;
}
