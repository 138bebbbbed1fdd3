#include "collector/diagnostics/meter_guard.h"

#include "collector/clr/counters.h"
#include "collector/clr/providers.h"

#define INTERVAL_KEY "RefreshInterval="
#define LONGEST_INTERVAL_S 86400
#define TIME_FOR_A_STOP_NS (300 * NS_PER_MS)
// A program that has not loaded the library of meters says nothing, and collects nothing.
#define TIME_FOR_AN_ANSWER_NS (500 * NS_PER_MS)

void meter_guard_begin(struct meter_guard *guard, const struct provider_list *providers,
		       uint64_t now_ns)
{
	const struct provider *meters = providers_find(providers, PROVIDER_METRICS);
	if (!meters)
		return;
	const char *key = strcasestr(meters->arguments ?: "", INTERVAL_KEY);
	double interval_s = key ? strtod(key + strlen(INTERVAL_KEY), NULL) : 1;
	if (!(interval_s > 0 && interval_s < LONGEST_INTERVAL_S))
		interval_s = 1;
	guard->begun_ns = now_ns;
	guard->due_ns = now_ns + (uint64_t)(interval_s * NS_PER_S);
}

void meter_guard_note(struct meter_guard *guard, const struct nettrace_type *type)
{
	if (strcmp(type->provider, PROVIDER_METRICS) != 0)
		return;
	guard->answered = true;
	if (strcmp(type->name, "CollectionStop") == 0)
		guard->collected = true;
}

bool meter_guard_forbids_stop(const struct meter_guard *guard, uint64_t now_ns)
{
	return guard->due_ns && !guard->collected && now_ns + TIME_FOR_A_STOP_NS >= guard->due_ns &&
	       (guard->answered || now_ns < guard->begun_ns + TIME_FOR_AN_ANSWER_NS);
}
