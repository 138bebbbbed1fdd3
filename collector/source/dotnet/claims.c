#include "collector/source/dotnet/claims.h"

#include "collector/clr/providers.h"
#include "collector/source/dotnet/stream/stream.h"

// A released claim is kept this long, since other sessions may still deliver events from its time.
#define CLAIM_MEMORY_NS (30 * NS_PER_S)

struct claim *claims_find(struct runtime *runtime, uint64_t serial)
{
	return array_find(claim, &runtime->claims, claim->serial == serial);
}

uint64_t claims_add(struct runtime *runtime, const struct provider_list *providers,
		    struct claim claim)
{
	SCOPED_LOCK(&runtime->source->lock);
	uint64_t long_ago_ns = sub_or_zero(clock_now_ns(), CLAIM_MEMORY_NS);
	array_take_each(old, &runtime->claims, !old->sessions && old->until_ns <= long_ago_ns)
		providers_deinit(&old->providers);
	claim.serial = ++runtime->source->next_serial;
	claim.until_ns = NEVER;
	providers_copy(&claim.providers, providers);
	*array_add(&runtime->claims) = claim;
	return claim.serial;
}

void claims_release(struct runtime *runtime, uint64_t serial)
{
	struct claim *claim = claims_find(runtime, serial);
	if (!claim || claim->until_ns != NEVER)
		return;
	claim->until_ns = clock_now_ns();
	runtime->source->claims_version++;
	array_for_each(stream, &runtime->streams)
		(*stream)->stop_wanted |= (*stream)->delivery.claim == serial;
	pthread_cond_signal(&runtime->changed);
}

uint64_t claims_open_window(struct runtime *runtime, uint64_t serial)
{
	SCOPED_LOCK(&runtime->source->lock);
	// Before the time is taken, so that no later event is judged by the old decision.
	runtime->source->claims_version++;
	return claims_find(runtime, serial)->from_ns = clock_now_ns();
}

void claims_withdraw(struct runtime *runtime, uint64_t serial)
{
	SCOPED_LOCK(&runtime->source->lock);
	claims_find(runtime, serial)->until_ns = 0;
	runtime->source->claims_version++;
}

void claims_put_behind(struct runtime *runtime, uint64_t serial, uint64_t earlier)
{
	SCOPED_LOCK(&runtime->source->lock);
	struct claim *from = claims_find(runtime, serial), *to = claims_find(runtime, earlier) + 1;
	struct claim moved = *from;
	memmove(to + 1, to, (size_t)(from - to) * sizeof(*to));
	*to = moved;
	runtime->source->claims_version++;
}
