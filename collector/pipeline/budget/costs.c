// The prices come from `make bench BENCH=prices`. They only rank what to leave out, and predict
// what would fit: the collector's and the kernel's time is measured, and corrects them.
#include "collector/pipeline/budget/costs.h"

#include "collector/clr/frequent_events.h"

#define RECORDED_SWITCH_NS 700
#define SKIPPED_SWITCH_NS 60
#define SAMPLE_NS 15000
#define EVENT_IN_COLLECTOR_NS 400
#define SESSION_NS 1000000 // To start and to end one, on each side.
#define TURN_NS (110 * NS_PER_MS) // For which a runtime makes events, however few are taken.

// A throw comes with the events of its catch block, and a wait with that of its end.
static const double events_of[FREQUENT_KINDS] = { 4, 2, 1 };

uint32_t sample_stride_at(unsigned step)
{
	return 1u << 2 * step;
}

static double cost_of_events(enum detail_subject subject, const struct demand *demand,
			     unsigned step, uint64_t period_ns, bool only_in_target)
{
	double own_ns = only_in_target ? 0 : events_of[subject] * EVENT_IN_COLLECTOR_NS;
	double plain = demand->rate * (frequent_price_ns(subject, 0) + own_ns) / NS_PER_S;
	double full =
		demand->rate * (frequent_price_ns(subject, demand->frames) + own_ns) / NS_PER_S;
	if (!step)
		return full;
	double session_ns = only_in_target ? SESSION_NS : 2 * SESSION_NS;
	double stacks_ns = session_ns + full * STACKS_WINDOW_NS;
	return step == DETAIL_FEW_STACKS
		       ? plain + stacks_ns / (double)period_ns
		       : (stacks_ns + 2 * session_ns + plain * TURN_NS) / (double)period_ns;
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
