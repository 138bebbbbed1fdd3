#include "collector/pipeline/budget/policy.h"

#include <math.h>

#include "collector/clr/frequent_events.h"

// A burst is what one wants to see whole, so this much may be spent ahead.
#define BUDGET_CREDIT_NS (3.0 * NS_PER_S) // Of the budget.
#define STORM_CREDIT_NS (60.0 * NS_PER_MS)
// In cores: what costs less is no storm, however idle its process.
#define LEAST_STORM_OF_EVENTS 0.02
#define LEAST_STORM_OF_SWITCHES 0.08
#define AIM 0.8 // Of the budget, so that the next ripple does not pass it.
#define SMOOTHING_NS (1.0 * NS_PER_S)
// What was shed shows in the measurements only after the rings and the merger have emptied.
#define SETTLING_NS (2 * NS_PER_S)
// What a process's pauses cost shows only once those it switches with have been thinned too.
#define PAUSES_KNOWN_NS (6 * NS_PER_S)
#define STARTING_NS (4 * NS_PER_S)
#define FIRST_PATIENCE_NS (5 * NS_PER_S)
#define MOST_PATIENCE_NS (80 * NS_PER_S)
#define LEAST_SAVING 0.005 // Of the budget, by one process.
#define SAVING_BEYOND_DOUBT 0.05 // In cores: it does not wait for the measurements to settle.
#define SHORTEST_PERIOD_NS (1500 * NS_PER_MS)
#define LONGEST_PERIOD_NS (5 * NS_PER_S)
#define PERIOD_AT_ONE_CORE_NS (50.0 * NS_PER_MS)

// The order in which detail goes. A stage that would save less than `worth` of the budget is passed
// over: then the cost has another cause, such as a snapshot, and losing the detail would not help.
static const struct stage {
	unsigned subjects, step;
	double worth;
} stages[] = {
	{ BIT(FREQUENT_KINDS) - 1, 1, 0.1 }, { BIT(FREQUENT_KINDS) - 1, 2, 0.1 },
	{ BIT(DETAIL_SWITCHES), 1, 0.1 },    { BIT(DETAIL_SAMPLES), 1, 0.15 },
	{ BIT(DETAIL_SAMPLES), 2, 0.15 },    { BIT(DETAIL_SWITCHES), 2, 0.75 },
};

struct round {
	struct policy *policy;
	struct spender *const *spenders;
	size_t count;
	uint64_t now_ns, period_ns;
};

struct candidate {
	struct account *account;
	double saving;
};

void policy_start(struct policy *policy, uint64_t now_ns)
{
	policy->settled_ns = now_ns + STARTING_NS;
}

uint64_t policy_period_ns(const struct policy *policy)
{
	double ns = policy->budget.share ? PERIOD_AT_ONE_CORE_NS / policy->budget.share : 0;
	return min_u64(max_u64((uint64_t)ns, SHORTEST_PERIOD_NS), LONGEST_PERIOD_NS);
}

static double cost_of(const struct round *round, const struct spender *spender,
		      enum detail_subject subject, unsigned step)
{
	return cost_at(subject, &spender->accounts[subject].demand, step, round->period_ns);
}

static double least_storm(enum detail_subject subject)
{
	return subject == DETAIL_SWITCHES ? LEAST_STORM_OF_SWITCHES : LEAST_STORM_OF_EVENTS;
}

bool policy_suspects_storm(const struct policy *policy, const struct spender *spender)
{
	for (enum detail_subject subject = 0; subject < DETAIL_SAMPLES; subject++)
		if (cost_at(subject, &spender->accounts[subject].demand, 0, 1) >
		    least_storm(subject) / 2)
			return policy->budget.storm_share > 0;
	return false;
}

static double storm_limit(const struct policy *policy, const struct spender *spender,
			  enum detail_subject subject)
{
	if (!policy->budget.storm_share || subject == DETAIL_SAMPLES)
		return INFINITY;
	// Events get half, since their storms bring switches and pauses with them.
	double share = policy->budget.storm_share / (subject == DETAIL_SWITCHES ? 1 : 2);
	return fmax(least_storm(subject), share * (spender->cpus ?: 1));
}

// One that comes back soon after it was given up waits twice as long the next time.
static void shed(struct round *round, struct account *account, unsigned step)
{
	bool relapse = account->raised_ns && round->now_ns < account->raised_ns + MOST_PATIENCE_NS;
	account->patience_ns =
		relapse ? min_u64(2 * account->patience_ns, MOST_PATIENCE_NS) : FIRST_PATIENCE_NS;
	account->raised_ns = 0;
	account->shed_ns = account->cramped_ns = round->now_ns;
	account->storm_debt_ns = 0;
	account->demand.step = step;
}

// A storm never costs the causes of pauses, unless they cannot be told from the rest.
static void calm_storm(struct round *round, struct spender *spender, enum detail_subject subject,
		       uint64_t elapsed_ns)
{
	struct account *account = &spender->accounts[subject];
	const struct demand *demand = &account->demand;
	double limit = storm_limit(round->policy, spender, subject);
	double excess = cost_of(round, spender, subject, demand->step) - limit;
	account->storm_debt_ns = fmax(account->storm_debt_ns + excess * (double)elapsed_ns, 0);
	if (account->storm_debt_ns < STORM_CREDIT_NS)
		return;
	account->storm_debt_ns = STORM_CREDIT_NS;
	unsigned chosen = demand->step;
	for (unsigned step = chosen + 1; step < STEP_COUNT; step++)
		if (demand->steps & BIT(step) && !(subject == DETAIL_SWITCHES && chosen) &&
		    cost_of(round, spender, subject, chosen) >
			    (chosen > demand->step ? AIM : 1) * limit)
			chosen = step;
	if (chosen == demand->step)
		return;
	round->policy->settled_ns = round->now_ns + SETTLING_NS;
	shed(round, account, chosen);
}

ORDER(most_saving_first, struct candidate, COMPARE(b->saving, a->saving));

// Returns what is saved, in cores.
static double shed_stage(struct round *round, const struct stage *stage, double excess)
{
	double budget = round->policy->budget.share, possible = 0, saved = 0;
	double least = round->now_ns < round->policy->settled_ns ? fmax(budget, SAVING_BEYOND_DOUBT)
								 : LEAST_SAVING * budget;
	ARRAY(struct candidate) candidates = { 0 };
	for (size_t i = 0; i < round->count * DETAIL_SUBJECTS; i++) {
		struct spender *spender = round->spenders[i / DETAIL_SUBJECTS];
		enum detail_subject subject = i % DETAIL_SUBJECTS;
		struct account *account = &spender->accounts[subject];
		if (!(stage->subjects & BIT(subject)) || account->demand.step >= stage->step ||
		    !(account->demand.steps & BIT(stage->step)))
			continue;
		if (subject == DETAIL_SWITCHES && account->demand.step &&
		    round->now_ns < account->shed_ns + PAUSES_KNOWN_NS)
			continue;
		double saving = cost_of(round, spender, subject, account->demand.step) -
				cost_of(round, spender, subject, stage->step);
		if (saving < least)
			continue;
		*array_add(&candidates) = (struct candidate){ account, saving };
		possible += saving;
	}
	array_sort(&candidates, most_saving_first);
	array_for_each(candidate, &candidates) {
		if (possible < stage->worth * budget || saved >= excess)
			break;
		shed(round, candidate->account, stage->step);
		saved += candidate->saving;
	}
	array_deinit(&candidates);
	return saved;
}

static void keep_to_budget(struct round *round, double spent, uint64_t elapsed_ns)
{
	struct policy *policy = round->policy;
	double budget = policy->budget.share, credit_ns = budget * BUDGET_CREDIT_NS;
	policy->debt_ns = fmax(policy->debt_ns + (spent - budget) * (double)elapsed_ns, 0);
	if (policy->debt_ns < credit_ns)
		return;
	policy->debt_ns = credit_ns;
	if (policy->spent <= budget)
		return;
	double excess = fmax(policy->spent, spent) - AIM * budget, saved = 0;
	for (size_t i = 0; i < ARRAY_SIZE(stages) && saved < excess; i++) {
		// The later stages lose more, so they wait until the earlier are seen not to do.
		if (saved && stages[i].subjects != stages[i - 1].subjects)
			break;
		saved += shed_stage(round, &stages[i], excess - saved);
	}
	if (!saved)
		return;
	policy->settled_ns = round->now_ns + SETTLING_NS;
	policy->spent = fmax(policy->spent - saved, 0);
	policy->debt_ns = credit_ns / 2;
}

static unsigned step_above(const struct demand *demand)
{
	unsigned step = demand->step - 1;
	while (step && !(demand->steps & BIT(step)))
		step--;
	return step;
}

// `room` is what the budget has to spare; what costs next to nothing comes back without any.
static void raise_if_it_fits(struct round *round, struct spender *spender,
			     enum detail_subject subject, double *room)
{
	struct account *account = &spender->accounts[subject];
	double limit = AIM * storm_limit(round->policy, spender, subject);
	double now = cost_of(round, spender, subject, account->demand.step);
	double allowed = fmax(*room, LEAST_SAVING * round->policy->budget.share / 2);
	// Few events cost less in full than their short sessions do.
	unsigned step = cost_of(round, spender, subject, 0) <= fmin(now + allowed, limit)
				? 0
				: step_above(&account->demand);
	double then = cost_of(round, spender, subject, step);
	// The storm that shed a process's switches is the same with its pauses or without.
	if ((then > limit && !(subject == DETAIL_SWITCHES && step)) || then - now > allowed) {
		account->cramped_ns = round->now_ns;
	} else if (round->now_ns >= account->cramped_ns + account->patience_ns) {
		account->demand.step = step;
		account->raised_ns = account->cramped_ns = round->now_ns;
		*room -= then - now;
		round->policy->spent += fmax(then - now, 0);
	}
}

// In the reverse of the order in which they went.
static void raise_what_fits(struct round *round)
{
	const struct policy *policy = round->policy;
	double room = policy->budget.share ? AIM * policy->budget.share - policy->spent : INFINITY;
	for (const struct stage *stage = stages + ARRAY_SIZE(stages); stage-- > stages;) {
		for (size_t i = 0; i < round->count * DETAIL_SUBJECTS; i++) {
			struct spender *spender = round->spenders[i / DETAIL_SUBJECTS];
			enum detail_subject subject = i % DETAIL_SUBJECTS;
			if (stage->subjects & BIT(subject) &&
			    spender->accounts[subject].demand.step == stage->step)
				raise_if_it_fits(round, spender, subject, &room);
		}
	}
}

void policy_decide(struct policy *policy, struct spender *const *spenders, size_t count,
		   uint64_t now_ns, uint64_t elapsed_ns, uint64_t measured_ns)
{
	struct round round = { policy, spenders, count, now_ns, policy_period_ns(policy) };
	double spent = (double)measured_ns / (double)elapsed_ns;
	for (size_t i = 0; i < count * DETAIL_SUBJECTS; i++) {
		struct spender *spender = spenders[i / DETAIL_SUBJECTS];
		enum detail_subject subject = i % DETAIL_SUBJECTS;
		spent += cost_in_target(subject, &spender->accounts[subject].demand,
					round.period_ns);
		calm_storm(&round, spender, subject, elapsed_ns);
	}
	policy->spent += (spent - policy->spent) * fmin((double)elapsed_ns / SMOOTHING_NS, 1);
	if (policy->budget.share)
		keep_to_budget(&round, spent, elapsed_ns);
	raise_what_fits(&round);
}
