#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/clr/providers.h"
#include "collector/diagnostics/plan.h"

#define GC_START 1, 0x1, 4
#define ALLOCATION_TICK 10, 0x1, 5
#define GC_JOIN 203, 0x1, 5
#define EXCEPTION 80, 0x8000, 2
#define METHOD_LOAD 143, 0x30, 5

static bool gets(const struct provider_list *providers, uint32_t id, uint64_t keywords,
		 uint8_t level)
{
	struct schema schema = {
		.kind = RECORD_CLR,
		.type = { .provider = PROVIDER_CLR,
			  .id = id,
			  .keywords = keywords,
			  .level = level },
	};
	return providers_select(providers, &schema);
}

static void config_deinit(struct recording_config *config)
{
	providers_deinit(&config->providers);
}

static void names_and_joins_bring_no_other_verbose_events(void **state)
{
	scoped(config_deinit) struct recording_config config = { .sched = true };
	assert_null(presets_apply(&config, "dotnet-common"));
	scoped(session_plan_deinit) struct session_plan filtering, old;

	session_plan_init(&filtering, &config, true, SESSION_STREAM);
	assert_true(filtering.gc_joins && gets(&filtering.gc, GC_JOIN));
	assert_true(gets(&filtering.streamed, METHOD_LOAD));
	assert_false(gets(&filtering.streamed, ALLOCATION_TICK));
	assert_int_equal(filtering.names.count, 0);

	session_plan_init(&old, &config, false, SESSION_STREAM);
	assert_false(old.gc_joins);
	assert_int_equal(old.streamed.items[0].level, 4);
	assert_true(gets(&old.names, METHOD_LOAD));
	assert_false(old.names.items[0].keywords & 0x1);
}

static void without_stacks_no_method_events_are_asked_for(void **state)
{
	scoped(config_deinit) struct recording_config config = { .no_runtime_stacks = true };
	assert_null(providers_add_clr_events(&config.providers, "gc", NULL));
	scoped(session_plan_deinit) struct session_plan plan;
	session_plan_init(&plan, &config, true, SESSION_STREAM);
	assert_int_equal(plan.streamed.items[0].keywords, 0x1);
	assert_false(plan.stacks);
}

static void what_can_be_large_is_streamed(void **state)
{
	scoped(config_deinit) struct recording_config config = { 0 };
	assert_null(providers_parse(&config.providers, PROVIDER_CLR ":0x8001:5,Shop"));
	scoped(session_plan_deinit) struct session_plan plan;
	session_plan_init(&plan, &config, true, SESSION_AUTO);
	assert_true(gets(&plan.by_user_events, GC_START));
	assert_true(gets(&plan.streamed, EXCEPTION) && gets(&plan.streamed, ALLOCATION_TICK));
	assert_null(providers_find(&plan.by_user_events, "Shop"));
}

static void every_wanted_event_goes_exactly_one_way(void **state)
{
	unsigned seed = 1;
	for (int round = 0; round < 200; round++) {
		scoped(config_deinit) struct recording_config config = { .sched = round & 1 };
		struct provider *clr = providers_add(&config.providers, PROVIDER_CLR, 0x1,
						     1 + (uint32_t)rand_r(&seed) % 5, NULL);
		clr->allow_listed = round & 2;
		for (uint32_t id = 1; id < 310; id += 1 + (uint32_t)rand_r(&seed) % 8)
			*array_add(&clr->ids) = id;
		scoped(session_plan_deinit) struct session_plan plan;
		session_plan_init(&plan, &config, true, SESSION_AUTO);
		for (uint32_t id = 1; id < 310; id++) {
			uint8_t level = id == 10 || id == 200 ? 5 : 1;
			int ways = gets(&plan.streamed, id, 0x1, level) +
				   gets(&plan.by_user_events, id, 0x1, level);
			bool is_verbose_in_truth = id > 14 && id != 35 && id != 200 && id != 204;
			bool wanted = gets(&config.providers, id, 0x1, level);
			if (ways > 1 || (!is_verbose_in_truth && ways != wanted))
				fail_msg("round %d: event %u goes %d ways", round, id, ways);
		}
	}
}

static void gc_events_share_a_buffer_with_nothing_that_can_flood(void **state)
{
	static const struct {
		const char *providers;
		bool apart;
	} cases[] = {
		{ PROVIDER_CLR ":0x1:4," PROVIDER_CLR_PRIVATE ":0x1:4", false },
		{ PROVIDER_CLR ":0x1:5", true },
		{ PROVIDER_CLR ":0x8001:4", true },
		{ PROVIDER_CLR ":0x14001:4", true },
		{ PROVIDER_CLR ":0x1:4,Shop", true },
	};
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		bool can_filter = i % 2, apart = cases[i / 2].apart;
		scoped(config_deinit) struct recording_config config = { 0 };
		assert_null(providers_parse(&config.providers, cases[i / 2].providers));
		scoped(session_plan_deinit) struct session_plan plan;
		session_plan_init(&plan, &config, can_filter, SESSION_STREAM);
		const struct provider_list *own = apart ? &plan.gc : &plan.streamed;
		if (!gets(own, GC_START) || gets(own, EXCEPTION) || gets(own, ALLOCATION_TICK) ||
		    gets(own, METHOD_LOAD) || providers_find(own, "Shop"))
			fail_msg("%s, filters %d: not apart", cases[i / 2].providers, can_filter);
		assert_int_equal(plan.gc.count, apart);
		assert_int_equal(gets(&plan.streamed, EXCEPTION),
				 gets(&config.providers, EXCEPTION));
		assert_int_equal(gets(&plan.streamed, ALLOCATION_TICK),
				 gets(&config.providers, ALLOCATION_TICK));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_and_joins_bring_no_other_verbose_events),
		cmocka_unit_test(without_stacks_no_method_events_are_asked_for),
		cmocka_unit_test(what_can_be_large_is_streamed),
		cmocka_unit_test(gc_events_share_a_buffer_with_nothing_that_can_flood),
		cmocka_unit_test(every_wanted_event_goes_exactly_one_way),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
