#include "collector/source/dotnet/suppressions.h"

#include "collector/clr/counters.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/plan.h"

// An ended suppression is kept this long, since events from its time may still arrive.
#define MEMORY_NS (30 * NS_PER_S)

static struct suppression *find_held(struct suppressions *list,
				     const struct provider_list *providers)
{
	return array_find(suppression, list,
			  suppression->holders &&
				  providers_agree(&suppression->providers, providers));
}

static void forget_old(struct suppressions *list, uint64_t now_ns)
{
	array_take_each(old, list, old->until_ns <= sub_or_zero(now_ns, MEMORY_NS))
		providers_deinit(&old->providers);
}

void suppressions_begin(struct suppressions *list, const struct provider_list *providers,
			uint64_t now_ns)
{
	forget_old(list, now_ns);
	struct suppression *suppression = find_held(list, providers);
	if (!suppression) {
		suppression = array_add(list);
		providers_copy(&suppression->providers, providers);
		suppression->from_ns = now_ns;
		suppression->until_ns = UINT64_MAX;
	}
	suppression->holders++;
}

void suppressions_end(struct suppressions *list, const struct provider_list *providers,
		      uint64_t now_ns)
{
	struct suppression *suppression = find_held(list, providers);
	if (suppression && --suppression->holders == 0)
		suppression->until_ns = now_ns;
}

void suppressions_find(const struct suppressions *list, const struct schema *schema,
		       uint64_t *from_ns, uint64_t *until_ns)
{
	*from_ns = *until_ns = 0;
	// They are in the order of their beginnings.
	array_for_each(suppression, list) {
		if (!providers_select(&suppression->providers, schema))
			continue;
		if (suppression->from_ns > *until_ns)
			*from_ns = suppression->from_ns;
		*until_ns = max_u64(*until_ns, suppression->until_ns);
	}
}

void suppressions_deinit(struct suppressions *list)
{
	array_for_each(suppression, list)
		providers_deinit(&suppression->providers);
	array_deinit(list);
}
