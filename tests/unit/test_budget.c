// The policy, against made-up processes that cost just what it thinks they do.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/clr/frequent_events.h"
#include "collector/pipeline/budget/policy.h"

#define ROUND_NS (250 * NS_PER_MS)
#define BOTH (BIT(1) | BIT(2))
#define PROCESSES 4

struct node {
	struct policy policy;
	struct spender processes[PROCESSES];
	double other_cost; // In cores, that no shedding lowers.
	double error; // How much more things cost than their prices say.
	uint64_t now_ns;
};

static struct node node_with(struct budget budget)
{
	struct node node = { .policy.budget = budget, .now_ns = NS_PER_S };
	for (size_t i = 0; i < PROCESSES * DETAIL_SUBJECTS; i++)
		node.processes[i / DETAIL_SUBJECTS].accounts[i % DETAIL_SUBJECTS].demand =
			(struct demand){ .steps = BOTH, .frames = 20 };
	return node;
}

static struct demand *demand_of(struct node *node, size_t process, enum detail_subject subject)
{
	return &node->processes[process].accounts[subject].demand;
}

// Returns the whole cost at the end.
static double run(struct node *node, double seconds)
{
	struct spender *all[PROCESSES];
	uint64_t period_ns = policy_period_ns(&node->policy);
	double cost = 0;
	for (uint64_t end_ns = node->now_ns + (uint64_t)(seconds * NS_PER_S);
	     node->now_ns < end_ns;) {
		double in_targets = 0;
		cost = node->other_cost;
		for (size_t i = 0; i < PROCESSES * DETAIL_SUBJECTS; i++) {
			enum detail_subject subject = i % DETAIL_SUBJECTS;
			const struct demand *demand = demand_of(node, i / DETAIL_SUBJECTS, subject);
			all[i / DETAIL_SUBJECTS] = &node->processes[i / DETAIL_SUBJECTS];
			cost += cost_at(subject, demand, demand->step, period_ns) *
				(1 + node->error);
			in_targets += cost_in_target(subject, demand, period_ns);
		}
		policy_decide(&node->policy, all, PROCESSES, node->now_ns += ROUND_NS, ROUND_NS,
			      (uint64_t)((cost - in_targets) * ROUND_NS));
	}
	return cost;
}

// A digit for each subject.
static void assert_steps(struct node *node, size_t process, const char *wanted)
{
	char steps[DETAIL_SUBJECTS + 1] = "";
	for (enum detail_subject subject = 0; subject < DETAIL_SUBJECTS; subject++)
		steps[subject] = (char)('0' + demand_of(node, process, subject)->step);
	assert_string_equal(steps, wanted);
}

static void detail_goes_in_the_stated_order_as_the_budget_shrinks(void **state)
{
	static const struct {
		double budget;
		const char *steps;
	} cases[] = {
		{ 0.30, "00000" },  { 0.10, "10000" },	{ 0.062, "20000" },
		{ 0.032, "20010" }, { 0.016, "20011" }, { 0.002, "20022" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct node node = node_with((struct budget){ .share = cases[i].budget });
		demand_of(&node, 0, DETAIL_EXCEPTIONS)->rate = 5000;
		demand_of(&node, 0, DETAIL_SWITCHES)->rate = 40000;
		demand_of(&node, 0, DETAIL_SWITCHES)->paused_rate = 3000;
		demand_of(&node, 0, DETAIL_SAMPLES)->rate = 1000;
		run(&node, 60);
		assert_steps(&node, 0, cases[i].steps);
	}
}

static void the_dearest_process_pays_and_a_quiet_one_does_not(void **state)
{
	struct node node = node_with((struct budget){ .share = 0.01 });
	demand_of(&node, 0, DETAIL_SWITCHES)->rate = 2000;
	demand_of(&node, 1, DETAIL_SWITCHES)->rate = 40000;
	demand_of(&node, 2, DETAIL_EXCEPTIONS)->rate = 1;
	assert_true(run(&node, 20) < 0.01);
	assert_steps(&node, 0, "00000");
	assert_steps(&node, 1, "00010");
	assert_steps(&node, 2, "00000");
}

static void a_burst_is_recorded_whole(void **state)
{
	struct node node = node_with((struct budget){ .share = 0.01 });
	run(&node, 10);
	demand_of(&node, 0, DETAIL_SWITCHES)->rate = 40000;
	run(&node, 1);
	assert_steps(&node, 0, "00000");
}

static void a_cost_that_shedding_would_not_lower_sheds_nothing(void **state)
{
	struct node node = node_with((struct budget){ .share = 0.01 });
	node.other_cost = 0.5;
	demand_of(&node, 0, DETAIL_SWITCHES)->rate = 300;
	demand_of(&node, 0, DETAIL_SAMPLES)->rate = 38;
	run(&node, 60);
	assert_steps(&node, 0, "00000");
}

static void the_start_of_a_storm_is_not_taken_for_its_pauses(void **state)
{
	struct node node = node_with((struct budget){ .share = 0.01 });
	struct demand *switches = demand_of(&node, 0, DETAIL_SWITCHES);
	switches->rate = 300000;
	switches->paused_rate = 50000;
	run(&node, 4);
	switches->paused_rate = 100;
	run(&node, 60);
	assert_steps(&node, 0, "00010");
}

static void detail_returns_and_later_after_a_relapse(void **state)
{
	struct node node = node_with((struct budget){ .share = 0.01 });
	struct demand *switches = demand_of(&node, 0, DETAIL_SWITCHES);
	for (unsigned patience = 5; patience <= 20; patience *= 2) {
		switches->rate = 100000;
		run(&node, 10);
		switches->rate = 100;
		run(&node, patience - 1);
		assert_int_equal(switches->step, 1);
		run(&node, 3);
		assert_int_equal(switches->step, 0);
	}
}

static void a_storm_is_judged_against_its_own_process(void **state)
{
	struct node node = node_with((struct budget){ .storm_share = 0.1 });
	const double cpus[] = { 1, 60, 0.05, 1 }, rates[] = { 50000, 50000, 300, 4000 };
	for (size_t i = 0; i < PROCESSES; i++) {
		node.processes[i].cpus = cpus[i];
		demand_of(&node, i, DETAIL_EXCEPTIONS)->rate = rates[i];
		demand_of(&node, i, DETAIL_SAMPLES)->rate = 20000;
	}
	run(&node, 0.25);
	assert_steps(&node, 0, "20000");
	run(&node, 30);
	assert_steps(&node, 1, "00000");
	assert_steps(&node, 2, "00000");
	assert_steps(&node, 3, "10000");
}

static void a_storm_costs_the_causes_of_pauses_only_without_the_flag(void **state)
{
	struct node node = node_with((struct budget){ .storm_share = 0.1 });
	for (size_t i = 0; i < 2; i++)
		demand_of(&node, i, DETAIL_SWITCHES)->rate =
			demand_of(&node, i, DETAIL_SWITCHES)->paused_rate = 1000000;
	demand_of(&node, 1, DETAIL_SWITCHES)->steps = BIT(2);
	run(&node, 30);
	assert_steps(&node, 0, "00010");
	assert_steps(&node, 1, "00020");
}

static uint32_t draw(uint64_t *seed, uint32_t bound)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(*seed >> 33) % bound;
}

static void whatever_the_load_only_allowed_steps_are_taken_and_all_return(void **state)
{
	for (uint64_t number = 1; number <= 200; number++) {
		uint64_t seed = number;
		struct node node = node_with((struct budget){
			0.01 * (1 + draw(&seed, 8)), .storm_share = 0.04 * draw(&seed, 2) });
		node.error = draw(&seed, 100) / 100.0;
		for (size_t i = 0; i < PROCESSES * DETAIL_SUBJECTS; i++) {
			struct demand *demand =
				demand_of(&node, i / DETAIL_SUBJECTS, i % DETAIL_SUBJECTS);
			demand->rate = draw(&seed, 1u << draw(&seed, 18));
			demand->paused_rate = demand->rate / 50;
			demand->steps = draw(&seed, 4) << 1;
		}
		double before = run(&node, 0.25);
		assert_true(run(&node, 60) <= before);
		for (size_t i = 0; i < PROCESSES * DETAIL_SUBJECTS; i++) {
			struct demand *demand =
				demand_of(&node, i / DETAIL_SUBJECTS, i % DETAIL_SUBJECTS);
			assert_true(!demand->step || demand->steps & BIT(demand->step));
			demand->rate = demand->paused_rate = 0;
		}
		run(&node, 170);
		for (size_t i = 0; i < PROCESSES; i++)
			assert_steps(&node, i, "00000");
	}
}

static void a_budget_is_a_percentage_or_off(void **state)
{
	static const struct {
		const char *text;
		double percent; // Negative if it is refused.
	} cases[] = {
		{ "2", 2 },    { "0.5%", 0.5 }, { "1 %", 1 },	 { "250", 250 }, { "OFF", 0 },
		{ "", -1 },    { "0", -1 },	{ "-1", -1 },	 { "1,5", -1 },	 { "1e3", -1 },
		{ "nan", -1 }, { "1%%", -1 },	{ "1.2.3", -1 }, { "0x10", -1 }, { "50m", -1 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct budget budget = { .storm_share = 1 };
		struct error *err = budget_parse(&budget, cases[i].text);
		if (!!err != (cases[i].percent < 0) ||
		    (!err && (budget.share != cases[i].percent / 100 || budget.storm_share)))
			fail_msg("'%s' gave %g", cases[i].text, budget.share);
		error_free(err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(detail_goes_in_the_stated_order_as_the_budget_shrinks),
		cmocka_unit_test(the_dearest_process_pays_and_a_quiet_one_does_not),
		cmocka_unit_test(a_burst_is_recorded_whole),
		cmocka_unit_test(a_cost_that_shedding_would_not_lower_sheds_nothing),
		cmocka_unit_test(the_start_of_a_storm_is_not_taken_for_its_pauses),
		cmocka_unit_test(detail_returns_and_later_after_a_relapse),
		cmocka_unit_test(a_storm_is_judged_against_its_own_process),
		cmocka_unit_test(a_storm_costs_the_causes_of_pauses_only_without_the_flag),
		cmocka_unit_test(whatever_the_load_only_allowed_steps_are_taken_and_all_return),
		cmocka_unit_test(a_budget_is_a_percentage_or_off),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
