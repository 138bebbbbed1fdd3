#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/clr/counters.h"
#include "collector/clr/providers.h"
#include "collector/diagnostics/startup.h"

#define NOT_IN_A_MINUTE 0

static void a_start_is_over_by_the_programs_own_time(void **state)
{
	static const struct {
		const char *name;
		bool patient, asleep;
		unsigned cpu_percent, compiles_until_ms, over_at_ms;
	} cases[] = {
		{ "idle", false, true, 0, 0, 500 },
		{ "busy", false, false, 100, 0, 500 },
		{ "on many CPUs", false, false, 800, 0, 500 },
		{ "throttled", false, false, 2, 0, 25000 },
		{ "frozen", false, false, 0, 0, NOT_IN_A_MINUTE },
		{ "compiling for long", false, false, 100, 9000, 9500 },
		{ "compiling for ever", false, false, 100, 60000, 20000 },
		{ "idle, for a rule", true, true, 0, 0, 5000 },
		{ "throttled, for a rule", true, false, 10, 0, 50000 },
		{ "compiling for long, for a rule", true, false, 100, 9000, 10500 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct startup_watch watch = { .patient = cases[i].patient };
		unsigned over_at_ms = NOT_IN_A_MINUTE;
		for (uint64_t ms = 0; !over_at_ms && ms < 60000; ms += watch.patient ? 500 : 50) {
			struct startup_look look = {
				.time_ns = NS_PER_S + ms * NS_PER_MS,
				.cpu_ns = ms * NS_PER_MS * cases[i].cpu_percent / 100,
				.code_bytes = 1 + min_u64(ms, cases[i].compiles_until_ms),
				.asleep = cases[i].asleep,
			};
			if (startup_judge(&watch, &look))
				over_at_ms = (unsigned)ms;
		}
		if (over_at_ms != cases[i].over_at_ms)
			fail_msg("%s: over at %u ms", cases[i].name, over_at_ms);
	}
}

static bool is_level(void *context, const char *provider, const char *name)
{
	return strcmp(name, "level") == 0;
}

static void only_what_a_selection_needs_is_turned_on(void **state)
{
	static const struct {
		const char *selection;
		unsigned version;
		size_t event_sources;
		const char *meters;
	} cases[] = {
		{ "System.Runtime[gc-heap-size]", 10, 1, NULL },
		{ "System.Runtime[dotnet.gc.collections]", 10, 0,
		  "Metrics=System.Runtime\\dotnet.gc.collections;" },
		{ "System.Runtime", 10, 1, "Metrics=System.Runtime;" },
		{ "System.Runtime", 8, 1, NULL },
		{ "EventCounters\\Shop", 10, 1, NULL },
		{ "Shop[level]", 10, 1, NULL },
		{ "Shop[level,depth],Other", 10, 2, "Metrics=Shop\\depth,Other;" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(counter_selection_deinit) struct counter_selection selection = { 0 };
		scoped(providers_deinit) struct provider_list all = { 0 };
		scoped(providers_deinit) struct provider_list counters = { 0 };
		scoped(providers_deinit) struct provider_list meters = { 0 };
		assert_null(counter_selection_add(&selection, cases[i].selection));
		counter_selection_providers(&selection, &all);
		counter_providers_set_aside(&all, &counters, &meters);
		counter_providers_drop_meters(&meters, cases[i].version, is_level, NULL);
		if (all.count || counters.count != cases[i].event_sources ||
		    meters.count != !!cases[i].meters ||
		    (meters.count && !strstr(meters.items[0].arguments, cases[i].meters)))
			fail_msg("%s on .NET %u", cases[i].selection, cases[i].version);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_start_is_over_by_the_programs_own_time),
		cmocka_unit_test(only_what_a_selection_needs_is_turned_on),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
