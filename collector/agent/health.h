// What keeps the agent from doing its job. Any thread.
#pragma once

#include "collector/agent/agent.h"

enum problem {
	PROBLEM_STALLED,
	PROBLEM_CANNOT_SAVE,
	PROBLEM_CGROUP_MISSING,
	// With these it still records and saves.
	PROBLEM_NO_KERNEL_EVENTS,
	PROBLEM_KUBERNETES_DISCONNECTED,
	PROBLEM_COUNT,
};

struct health {
	struct error *problems[PROBLEM_COUNT]; // NULL where there is none.
	bool failing;
};

struct health health_check(struct agent *agent); // It looks at the output directory.
void health_deinit(struct health *health);
const char *problem_name(enum problem problem);
// Fails only for what a restart would mend, and touches no file.
struct error *health_check_alive(struct agent *agent);
