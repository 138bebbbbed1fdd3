#include "collector/agent/subscriptions.h"

#include "collector/agent/worker.h"
#include "collector/dotnet/counters.h"
#include "collector/dotnet/providers.h"
#include "collector/dotnet/startup.h"
#include "collector/platform/log.h"

#define MAX_RETRY_DELAY_NS (60 * NS_PER_S)
#define IDLE_NS (3600 * NS_PER_S)

// Counters have a session of their own, so that events need not wait for them.
enum topic {
	TOPIC_EVENTS,
	TOPIC_COUNTERS,
	TOPIC_COUNT
};

struct subscription {
	uint64_t earliest_ns;
	struct provider_list wanted;
	uint64_t due_ns; // When the session is to be brought in line; UINT64_MAX if it is.
	// Only the worker touches these, and only it frees a subscription.
	bool active;
	uint64_t handle;
	unsigned failures;
};

struct subscriptions {
	struct dotnet_source *source;
	struct worker worker;
	pthread_mutex_t lock;
	struct map by_key; // By pid and topic.
};

static uint64_t key_of(uint32_t pid, enum topic topic)
{
	return (uint64_t)pid * TOPIC_COUNT + topic;
}

static bool same_providers(const struct provider_list *a, const struct provider_list *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++) {
		const struct provider *x = &a->items[i], *y = &b->items[i];
		if (strcmp(x->name, y->name) != 0 || x->keywords != y->keywords ||
		    x->level != y->level ||
		    !counter_arguments_agree(x->arguments ?: "", y->arguments ?: ""))
			return false;
	}
	return a->count == b->count;
}

static void want(struct subscriptions *subscriptions, uint32_t pid, enum topic topic,
		 const struct provider_list *providers)
{
	struct subscription *subscription = map_get(&subscriptions->by_key, key_of(pid, topic));
	if (subscription ? same_providers(&subscription->wanted, providers) : !providers->count)
		return;
	if (!subscription) {
		subscription = must_new(struct subscription);
		must_put(&subscriptions->by_key, key_of(pid, topic), subscription);
	}
	// Nobody waits for these, so they can leave a starting program more time than others do.
	subscription->earliest_ns =
		startup_is_endangered_by(providers) ? clock_now_ns() + STARTUP_LONGEST_NS : 0;
	providers_deinit(&subscription->wanted);
	providers_copy(&subscription->wanted, providers);
	subscription->due_ns = 0;
	worker_wake(&subscriptions->worker);
}

void subscriptions_want(struct subscriptions *subscriptions, uint32_t pid,
			const struct provider_list *events, const struct provider_list *counters)
{
	SCOPED_LOCK(&subscriptions->lock);
	want(subscriptions, pid, TOPIC_EVENTS, events);
	want(subscriptions, pid, TOPIC_COUNTERS, counters);
}

void subscriptions_renew(struct subscriptions *subscriptions, uint32_t pid)
{
	SCOPED_LOCK(&subscriptions->lock);
	struct subscription *subscription =
		map_get(&subscriptions->by_key, key_of(pid, TOPIC_COUNTERS));
	if (!subscription)
		return;
	subscription->due_ns = 0;
	worker_wake(&subscriptions->worker);
}

// With the lock held, which it gives up for the handshake.
static void bring_in_line(struct subscriptions *subscriptions, uint64_t key,
			  struct subscription *subscription)
{
	uint32_t pid = (uint32_t)(key / TOPIC_COUNT);
	scoped(providers_deinit) struct provider_list wanted = { 0 };
	providers_copy(&wanted, &subscription->wanted);
	subscription->due_ns = UINT64_MAX;
	if (!wanted.count)
		map_remove(&subscriptions->by_key, key);

	pthread_mutex_unlock(&subscriptions->lock);
	if (subscription->active)
		dotnet_source_remove_session(subscriptions->source, subscription->handle);
	struct error *err = NULL;
	if (wanted.count)
		err = dotnet_source_add_session(subscriptions->source, pid, &wanted,
						&subscription->handle);
	subscription->active = !err;
	subscription->failures = err ? subscription->failures + 1 : 0;
	if (subscription->failures == 1 && err->code != ESRCH)
		log_warning("rules cannot see the events of pid %u yet: %s", pid, err->message);
	pthread_mutex_lock(&subscriptions->lock);

	if (err && subscription->due_ns)
		subscription->due_ns =
			clock_now_ns() + retry_delay_ns(subscription->failures, MAX_RETRY_DELAY_NS);
	error_free(err);
	if (!wanted.count)
		free(subscription);
}

// Returns how long nothing more is to be done.
static uint64_t serve_one(struct subscriptions *subscriptions)
{
	SCOPED_LOCK(&subscriptions->lock);
	uint64_t now_ns = clock_now_ns(), wait_ns = IDLE_NS;
	map_for_each(slot, &subscriptions->by_key) {
		struct subscription *subscription = slot->value;
		uint64_t due_ns = max_u64(subscription->due_ns, subscription->earliest_ns);
		wait_ns = min_u64(wait_ns, sub_or_zero(due_ns, now_ns));
		if (!wait_ns) {
			bring_in_line(subscriptions, slot->key, subscription);
			break;
		}
	}
	return wait_ns;
}

static void *run(void *context)
{
	struct subscriptions *subscriptions = context;
	while (worker_sleep(&subscriptions->worker, serve_one(subscriptions)))
		continue;
	return NULL;
}

struct error *subscriptions_start(struct dotnet_source *source, struct subscriptions **out)
{
	scoped_free struct subscriptions *subscriptions = must_new(struct subscriptions);
	subscriptions->source = source;
	TRY(worker_start(&subscriptions->worker, "braid-subscribe", run, subscriptions));
	*out = take_ptr(&subscriptions);
	return NULL;
}

void subscriptions_stop(struct subscriptions *subscriptions)
{
	if (subscriptions)
		worker_stop(&subscriptions->worker);
}

void subscriptions_destroy(struct subscriptions *subscriptions)
{
	if (!subscriptions)
		return;
	subscriptions_stop(subscriptions);
	map_for_each(slot, &subscriptions->by_key)
		providers_deinit(&((struct subscription *)slot->value)->wanted);
	map_deinit_freeing(&subscriptions->by_key);
	free(subscriptions);
}
