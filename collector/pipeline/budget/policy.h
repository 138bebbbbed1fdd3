// Decides what to leave out, and when to take it back. It does no I/O, and reads no clock.
#pragma once

#include "collector/pipeline/budget/costs.h"
#include "collector/record/config.h"

struct account {
	struct demand demand; // The policy changes its `step`.
	double storm_debt_ns;
	uint64_t cramped_ns; // When the step above last did not fit.
	uint64_t shed_ns, raised_ns, patience_ns;
};

struct spender {
	struct account accounts[DETAIL_SUBJECTS];
	double cpus; // That the process keeps busy; 0 if that is not known.
};

// All zeros but the budget is a new one.
struct policy {
	struct budget budget;
	double debt_ns;
	double spent; // In cores, lately.
	uint64_t settled_ns; // Until then the measurements mislead.
};

// The start of a recording costs much, and makes its targets busy too.
void policy_start(struct policy *policy, uint64_t now_ns);
// Of the short sessions of frequent.h.
uint64_t policy_period_ns(const struct policy *policy);
// Whether a process costs enough for its CPU time to matter.
bool policy_suspects_storm(const struct policy *policy, const struct spender *spender);
// `measured_ns` is the time that the collector and its programs took in the last `elapsed_ns`.
void policy_decide(struct policy *policy, struct spender *const *spenders, size_t count,
		   uint64_t now_ns, uint64_t elapsed_ns, uint64_t measured_ns);
