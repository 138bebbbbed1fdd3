// What other threads may ask of the source while it runs.
#include <inttypes.h>

#include "collector/clr/counters.h"
#include "collector/source/dotnet/requests.h"

#define CANCEL_CHECK_NS (50 * NS_PER_MS)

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

void dotnet_source_read_frequent(struct dotnet_source *source,
				 void (*visit)(void *context,
					       const struct frequent_reading *reading),
				 void *context)
{
	SCOPED_LOCK(&source->lock);
	map_for_each_value(const struct runtime, runtime, &source->runtimes) {
		struct frequent_reading reading = { runtime->pid,
						    .major_version = runtime->info.major_version };
		for (size_t i = 0; i < FREQUENT_KINDS; i++) {
			const struct frequent_kind *kind = &runtime->frequent[i];
			reading.kinds[i] =
				(__typeof__(*reading.kinds)){ kind->all.events, kind->all.stacks,
							      kind->all.frames, kind->level,
							      kind->sampled_rate };
		}
		visit(context, &reading);
	}
}

void dotnet_source_set_detail(struct dotnet_source *source, uint32_t pid,
			      enum detail_subject subject, enum detail_level level,
			      uint64_t period_ns)
{
	SCOPED_LOCK(&source->lock);
	struct runtime *runtime = map_get(&source->runtimes, pid);
	if (!runtime || runtime->frequent[subject].wanted == level)
		return;
	runtime->frequent[subject].wanted = level;
	runtime->frequent[subject].period_ns = period_ns;
	runtime->frequent[subject].due_ns = 1;
	runtime->frequent[subject].sampled_rate = -1;
	pthread_cond_signal(&runtime->changed);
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
