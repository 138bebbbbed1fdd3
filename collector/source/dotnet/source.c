#include "collector/source/dotnet/source.h"

#include <inttypes.h>

#include "collector/clr/counters.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/ports/launch_port.h"
#include "collector/source/dotnet/requests.h"
#include "collector/source/dotnet/runtime.h"
#include "collector/source/dotnet/runtime_finder.h"
#include "collector/source/dotnet/stream/stream_reader.h"
#include "collector/source/dotnet/user_events/user_events.h"

#define PATIENCE_AFTER_A_FAILED_START_NS NS_PER_S
#define CANCEL_CHECK_NS (50 * NS_PER_MS)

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

static struct error *finish(struct source *base)
{
	struct dotnet_source *source = CONTAINER_OF(base, struct dotnet_source, base);
	if (!source->stop_deadline_ns)
		stop(base, clock_now_ns() + PATIENCE_AFTER_A_FAILED_START_NS);
	runtime_finder_stop(source->finder);
	pthread_mutex_lock(&source->lock);
	while (source->alive.count)
		pthread_cond_wait(&source->changed, &source->lock);
	pthread_mutex_unlock(&source->lock);

	listener_destroy(source->port);
	listener_destroy(source->launch_port);
	runtime_finder_destroy(source->finder);
	stream_reader_destroy(source->stream_reader);
	user_events_destroy(source->user_events);
	map_deinit(&source->runtimes);
	array_deinit(&source->alive);
	array_deinit(&source->rundowns);
	struct error *failure = source->failure;
	free(source);
	return failure;
}

static struct error *start(struct dotnet_source *source)
{
	TRY(stream_reader_create(source, &source->stream_reader));
	TRY(user_events_create(source, &source->user_events));
	TRY(open_ports(source));
	TRY(runtime_finder_start(source->finder));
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
	source->finder = runtime_finder_create(source);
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

// With the lock held. The runtime may go meanwhile, and takes its requests with it.
static struct error *await_request(struct dotnet_source *source, uint32_t pid, uint64_t handle,
				   const _Atomic bool *cancel)
{
	for (;;) {
		struct runtime *runtime = NULL;
		TRY(find_attached(source, pid, &runtime));
		struct request *request = requests_find(runtime, handle);
		if (!request)
			return error_from_errno(ESRCH, "waiting for the runtime");
		if (request->settled)
			return take_ptr(&request->failure);
		if (*cancel)
			return error_from_errno(ECANCELED, "waiting for the runtime");
		lock_wait_until(&source->changed, &source->lock, clock_now_ns() + CANCEL_CHECK_NS);
	}
}

static void withdraw(struct dotnet_source *source, uint64_t handle)
{
	array_for_each(runtime, &source->alive)
		requests_withdraw(*runtime, requests_find(*runtime, handle));
}

struct error *dotnet_source_add_session(struct dotnet_source *source, uint32_t pid,
					const struct provider_list *providers,
					const _Atomic bool *cancel, uint64_t *handle)
{
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = NULL;
	TRY(find_attached(source, pid, &runtime));
	*handle = requests_add(runtime, REQUEST_ADDED, providers)->handle;
	struct error *err = await_request(source, pid, *handle, cancel);
	if (err)
		withdraw(source, *handle);
	return error_wrap(err, "adding a session to pid %" PRIu32, pid);
}

void dotnet_source_remove_session(struct dotnet_source *source, uint64_t handle)
{
	SCOPED_LOCK(&source->lock);
	withdraw(source, handle);
}

static void subscribe(struct runtime *runtime, enum request_kind kind,
		      const struct provider_list *providers)
{
	struct request *old = requests_find_kind(runtime, kind);
	if (old && providers_agree(&old->providers, providers))
		return;
	requests_withdraw(runtime, old);
	if (providers->count)
		requests_add(runtime, kind, providers);
}

void dotnet_source_subscribe(struct dotnet_source *source, uint32_t pid,
			     const struct provider_list *events,
			     const struct provider_list *counters)
{
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = map_get(&source->runtimes, pid);
	if (!runtime)
		return;
	subscribe(runtime, REQUEST_EVENTS, events);
	subscribe(runtime, REQUEST_COUNTERS, counters);
}

void dotnet_source_renew_counters(struct dotnet_source *source, uint32_t pid)
{
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = map_get(&source->runtimes, pid);
	struct request *old = runtime ? requests_find_kind(runtime, REQUEST_COUNTERS) : NULL;
	if (!old)
		return;
	requests_withdraw(runtime, old);
	requests_add(runtime, REQUEST_COUNTERS, &old->providers);
}

struct error *dotnet_source_disable(struct dotnet_source *source, uint32_t pid,
				    const struct provider_list *providers, bool disabled)
{
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = NULL;
	TRY(find_attached(source, pid, &runtime));
	if (providers->count && disabled)
		suppressions_begin(&runtime->suppressions, providers, clock_now_ns());
	else if (providers->count)
		suppressions_end(&runtime->suppressions, providers, clock_now_ns());
	else
		runtime->pauses = disabled ? runtime->pauses + 1 : sub_or_zero(runtime->pauses, 1);
	source->claims_version++;
	pthread_cond_signal(&runtime->changed);
	return NULL;
}
