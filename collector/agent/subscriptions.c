#include "collector/agent/subscriptions.h"

#include "collector/base/lock.h"

struct subscriptions {
	pthread_mutex_t lock;
	struct dotnet_source *source; // NULL once stopped.
};

struct subscriptions *subscriptions_create(struct dotnet_source *source)
{
	return must_make(struct subscriptions, .source = source);
}

void subscriptions_want(struct subscriptions *subscriptions, uint32_t pid,
			const struct provider_list *events, const struct provider_list *counters)
{
	SCOPED_LOCK(&subscriptions->lock);
	if (subscriptions->source)
		dotnet_source_subscribe(subscriptions->source, pid, events, counters);
}

void subscriptions_renew(struct subscriptions *subscriptions, uint32_t pid)
{
	SCOPED_LOCK(&subscriptions->lock);
	if (subscriptions->source)
		dotnet_source_renew_counters(subscriptions->source, pid);
}

void subscriptions_stop(struct subscriptions *subscriptions)
{
	if (!subscriptions)
		return;
	SCOPED_LOCK(&subscriptions->lock);
	subscriptions->source = NULL;
}

void subscriptions_destroy(struct subscriptions *subscriptions)
{
	free(subscriptions);
}
