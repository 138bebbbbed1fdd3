#include "collector/source/dotnet/source.h"

#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/ports/launch_port.h"
#include "collector/source/dotnet/runtime.h"
#include "collector/source/dotnet/runtime_finder.h"
#include "collector/source/dotnet/stream/stream_reader.h"
#include "collector/source/dotnet/user_events/user_events.h"

#define PATIENCE_AFTER_A_FAILED_START_NS NS_PER_S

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
			.offer = runtime_offer_at_port,
			.context = source,
			.max_runtimes = target->port_max_connections,
			.keep_suspended = source->config->keep_suspended,
		};
		TRY(listener_create(target->port_path, &options, &source->port));
	}
	if (!source->context->launch_port)
		return NULL;
	struct listener_options options = { .offer = runtime_offer_launched, .context = source };
	return listener_create_on(source->context->launch_port->socket_fd, &options,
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
	struct dotnet_source *source = must_make(
		struct dotnet_source, .base = { .stop = stop, .finish = finish },
		.context = context, .config = context->config, .next_made_up_id = MAX_REAL_PID,
		.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER,
		.candidates.changed = PTHREAD_COND_INITIALIZER);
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
