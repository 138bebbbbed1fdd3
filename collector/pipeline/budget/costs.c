// The prices come from `make bench BENCH=prices`. They only rank what to leave out, and predict
// what would fit: the collector's and the kernel's time is measured, and corrects them.
#include "collector/pipeline/budget/costs.h"

#include "collector/clr/frequent_events.h"

#define RECORDED_SWITCH_NS 700
#define SKIPPED_SWITCH_NS 60
#define SAMPLE_NS 15000
#define EVENT_IN_COLLECTOR_NS 400
#define STACK_WALK_NS 1500
#define FRAME_NS 500
#define SESSION_NS 1000000 // To start and to end one, on each side.

// A throw comes with the events of its catch block, and a wait with that of its end.
static const struct {
	double events, in_target_ns;
} prices[FREQUENT_KINDS] = {
	[DETAIL_EXCEPTIONS] = { 4, 3000 },
	[DETAIL_CONTENTION] = { 2, 1500 },
	[DETAIL_ALLOCATIONS] = { 1, 2000 },
};

uint32_t sample_stride_at(unsigned step)
{
	return 1u << 2 * step;
}

static double cost_of_events(enum detail_subject subject, const struct demand *demand,
			     unsigned step, uint64_t period_ns, bool only_in_target)
{
	double event_ns = prices[subject].in_target_ns +
			  (only_in_target ? 0 : prices[subject].events * EVENT_IN_COLLECTOR_NS);
	double stack_ns = demand->frames ? STACK_WALK_NS + demand->frames * FRAME_NS : 0;
	double plain = demand->rate * event_ns / NS_PER_S,
	       stacks = demand->rate * stack_ns / NS_PER_S;
	if (!step)
		return plain + stacks;
	double session_ns = only_in_target ? SESSION_NS : 2 * SESSION_NS;
	double with_stacks = session_ns + (plain + stacks) * (WARM_UP_NS + STACKS_WINDOW_NS);
	double counting = session_ns + plain * (WARM_UP_NS + COUNTING_WINDOW_NS);
	return step == DETAIL_FEW_STACKS ? plain + with_stacks / (double)period_ns
					 : (with_stacks + counting) / (double)period_ns;
}

double cost_at(enum detail_subject subject, const struct demand *demand, unsigned step,
	       uint64_t period_ns)
{
	if (subject < FREQUENT_KINDS)
		return cost_of_events(subject, demand, step, period_ns, false);
	if (subject == DETAIL_SAMPLES)
		return demand->rate * SAMPLE_NS / sample_stride_at(step) / NS_PER_S;
	double recorded = step == 0 ? demand->rate : step == 1 ? demand->paused_rate : 0;
	return (demand->rate * SKIPPED_SWITCH_NS +
		recorded * (RECORDED_SWITCH_NS - SKIPPED_SWITCH_NS)) /
	       NS_PER_S;
}

double cost_in_target(enum detail_subject subject, const struct demand *demand, uint64_t period_ns)
{
	return subject < FREQUENT_KINDS
		       ? cost_of_events(subject, demand, demand->step, period_ns, true)
		       : 0;
}
