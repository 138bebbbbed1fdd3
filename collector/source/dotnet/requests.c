#include "collector/source/dotnet/requests.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/clr/counters.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/discovery.h"
#include "collector/source/dotnet/claims.h"
#include "collector/source/dotnet/sessions.h"
#include "collector/source/dotnet/stream/stream.h"

#define HALTED_LOOK_INTERVAL_NS (200 * NS_PER_MS)
#define MOST_DOUBLINGS_OF_A_RETRY 6
// Long enough for each EventCounter of a subscription to send a value, at one a second.
#define PROBE_NS (3 * NS_PER_S)

struct request *requests_add(struct runtime *runtime, enum request_kind kind,
			     const struct provider_list *providers)
{
	struct request *request =
		must_make(struct request, .handle = ++runtime->source->next_serial, .kind = kind);
	providers_copy(&request->providers, providers);
	providers_copy(&request->events, providers);
	counter_providers_set_aside(&request->events, &request->counters, &request->meters);
	pthread_cond_signal(&runtime->changed);
	return *array_add(&runtime->requests) = request;
}

struct request *requests_find(const struct runtime *runtime, uint64_t handle)
{
	array_for_each(request, &runtime->requests)
		if ((*request)->handle == handle && !(*request)->withdrawn)
			return *request;
	return NULL;
}

struct request *requests_find_kind(const struct runtime *runtime, enum request_kind kind)
{
	array_for_each(request, &runtime->requests)
		if ((*request)->kind == kind && !(*request)->withdrawn)
			return *request;
	return NULL;
}

void requests_withdraw(struct runtime *runtime, struct request *request)
{
	if (!request)
		return;
	request->withdrawn = true;
	array_for_each(claim, &runtime->claims)
		if (claim->request == request->handle)
			claims_release(runtime, claim->serial);
	pthread_cond_signal(&runtime->changed);
}

uint64_t requests_due_ns(const struct runtime *runtime)
{
	uint64_t due_ns = NEVER;
	array_for_each(request, &runtime->requests)
		due_ns = min_u64(due_ns, (*request)->withdrawn ? 0 : (*request)->due_ns);
	return due_ns;
}

static void destroy(struct request *request)
{
	providers_deinit(&request->providers);
	providers_deinit(&request->events);
	providers_deinit(&request->counters);
	providers_deinit(&request->meters);
	error_free(request->failure);
	free(request);
}

void requests_deinit(struct runtime *runtime)
{
	array_for_each(request, &runtime->requests)
		destroy(*request);
	array_deinit(&runtime->requests);
	map_deinit(&runtime->known_counters);
}

static bool has_started(struct runtime *runtime, const struct request *request)
{
	bool patient = request->kind == REQUEST_COUNTERS;
	struct startup_watch *watch = &runtime->startup[patient];
	watch->pid = runtime->endpoint->pid;
	watch->patient = patient;
	if (runtime->had_counters || startup_is_over(watch))
		return true;
	if (!patient)
		startup_explain_wait(watch);
	return false;
}

// See counter_providers_prepare_meters. A subscription also waits to learn which of its names are
// EventCounters, and so need no meter.
static bool meters_must_wait(struct runtime *runtime, const struct request *request)
{
	if (runtime->had_meters || !request->counting_since_ns)
		return false;
	uint64_t waited_ns = clock_now_ns() - request->counting_since_ns;
	if (request->kind == REQUEST_COUNTERS && waited_ns < PROBE_NS)
		return true;
	SCOPED_LOCK(&runtime->source->lock);
	return counter_providers_prepare_meters(&request->providers) &&
	       !runtime->known_counters.count && waited_ns < COUNTERS_LONGEST_PREPARATION_NS;
}

static struct error *turn_on(struct runtime *runtime, const struct request *request,
			     struct provider_list *providers)
{
	if (providers->count)
		TRY(sessions_add(runtime, providers, request->handle,
				 request->kind == REQUEST_STANDING));
	providers_deinit(providers);
	return NULL;
}

// Leaves something in the request's lists if that has to wait.
static struct error *advance(struct runtime *runtime, struct request *request)
{
	TRY(turn_on(runtime, request, &request->events));
	if (!(request->counters.count || request->meters.count) || !has_started(runtime, request))
		return NULL;
	if (request->counters.count) {
		runtime->learns_counters |= request->meters.count > 0;
		TRY(turn_on(runtime, request, &request->counters));
		request->counting_since_ns = clock_now_ns();
	}
	runtime->had_counters = true;
	counter_providers_drop_meters(&request->meters, runtime->info.major_version,
				      delivery_has_seen_counter, runtime);
	if (!request->meters.count || meters_must_wait(runtime, request))
		return NULL;
	TRY(turn_on(runtime, request, &request->meters));
	runtime->had_meters = true;
	return NULL;
}

static uint64_t retry_later(struct runtime *runtime, struct request *request, struct error *err)
{
	if (!request->failures && !error_means_gone(err) && !runtime->source->stop_deadline_ns)
		log_warning("rules cannot see the events of pid %" PRIu32 " yet: %s", runtime->pid,
			    err->message);
	error_free(err);
	return NS_PER_S << min_u64(request->failures++, MOST_DOUBLINGS_OF_A_RETRY);
}

static struct error *tend(struct runtime *runtime, struct request *request)
{
	// A halted process would answer nothing, and its new stream would hold back the merge.
	bool halted = process_is_halted(runtime->endpoint->pid);
	struct error *err = halted ? NULL : advance(runtime, request);
	uint64_t wait_ns = halted			       ? HALTED_LOOK_INTERVAL_NS
			   : request->kind == REQUEST_COUNTERS ? STARTUP_PATIENT_LOOK_INTERVAL_NS
							       : STARTUP_LOOK_INTERVAL_NS;
	if (err && (request->kind == REQUEST_EVENTS || request->kind == REQUEST_COUNTERS))
		wait_ns = retry_later(runtime, request, take_ptr(&err));

	SCOPED_LOCK(&runtime->source->lock);
	request->settled =
		err || !(request->events.count || request->counters.count || request->meters.count);
	request->due_ns = request->settled ? NEVER : clock_now_ns() + wait_ns;
	if (request->kind != REQUEST_ADDED)
		return err;
	request->failure = err;
	pthread_cond_broadcast(&runtime->source->changed);
	return NULL;
}

static struct request *next_due(struct runtime *runtime)
{
	SCOPED_LOCK(&runtime->source->lock);
	struct request *due = NULL;
	array_take_each(request, &runtime->requests, (*request)->withdrawn) {
		// Once more, in case its session was still being started the first time.
		requests_withdraw(runtime, *request);
		destroy(*request);
	}
	array_for_each(request, &runtime->requests)
		if ((*request)->due_ns < (due ? due->due_ns : clock_now_ns()))
			due = *request;
	// Stops go first: in .NET 6, stopping one session ends the counters of all that exist.
	array_for_each(stream, &runtime->streams)
		if ((*stream)->stop_wanted && !(*stream)->give_up_ns)
			return NULL;
	return due;
}

struct error *requests_tend(struct runtime *runtime)
{
	struct request *request = next_due(runtime);
	return request ? tend(runtime, request) : NULL;
}
