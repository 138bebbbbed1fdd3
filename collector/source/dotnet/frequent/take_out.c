#include "collector/source/dotnet/frequent/take_out.h"

#include "collector/clr/providers.h"
#include "collector/diagnostics/plan.h"
#include "collector/source/dotnet/claims.h"
#include "collector/source/dotnet/requests.h"
#include "collector/source/dotnet/sessions.h"
#include "collector/source/dotnet/stream/stream.h"

// A stream of the configuration or of a rule that has the keyword, and a copy of its claim.
static struct stream *find_stream_with(struct runtime *runtime, uint64_t keyword,
				       struct claim *copy)
{
	SCOPED_LOCK(&runtime->source->lock);
	array_for_each(item, &runtime->streams) {
		const struct claim *claim = claims_find(runtime, (*item)->delivery.claim);
		bool of_rule = array_find(request, &runtime->requests,
					  (*request)->handle == claim->request &&
						  (*request)->kind == REQUEST_EVENTS);
		const struct provider *clr = providers_find(&(*item)->providers, PROVIDER_CLR);
		if (!clr || !(clr->keywords & keyword) || (*item)->stop_wanted || (*item)->ended ||
		    claim->frequent || !(claim->standing || of_rule))
			continue;
		*copy = (struct claim){ .request = claim->request,
					.standing = claim->standing,
					.names = claim->names,
					.gc_joins = claim->gc_joins };
		providers_copy(&copy->providers, &claim->providers);
		return *item;
	}
	return NULL;
}

// The old stream runs on until the new one does, so that no other event is missed.
static struct error *restart_without(struct runtime *runtime, const struct stream *old,
				     struct claim like, uint64_t keyword)
{
	scoped(providers_deinit) struct provider_list claimed = like.providers;
	scoped(providers_deinit) struct provider_list asked = { 0 };
	providers_copy(&asked, &old->providers);
	plan_take_out(&asked, &claimed, keyword,
		      runtime->info.major_version >= FIRST_VERSION_WITH_FILTERS);
	if (asked.count) {
		like.providers = (struct provider_list){ 0 };
		uint64_t claim = claims_add(runtime, &claimed, like);
		claims_put_behind(runtime, claim, old->delivery.claim);
		struct session_options options = old->options;
		options.providers = &asked;
		TRY(sessions_start_side(runtime, claim, options));
	}
	sessions_await_providers(runtime);
	SCOPED_LOCK(&runtime->source->lock);
	claims_release(runtime, old->delivery.claim);
	return NULL;
}

struct error *take_out(struct runtime *runtime, uint64_t keyword)
{
	if (runtime->user_events && keyword == KEYWORD_CONTENTION)
		TRY(sessions_leave_rings(runtime));
	struct claim like;
	for (const struct stream *old; (old = find_stream_with(runtime, keyword, &like));)
		TRY(restart_without(runtime, old, like, keyword));
	return NULL;
}
