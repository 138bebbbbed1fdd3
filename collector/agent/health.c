#include "collector/agent/health.h"

#include "collector/agent/agent_sink.h"
#include "collector/agent/artifacts/output_watch.h"
#include "collector/base/text.h"
#include "collector/platform/targets.h"

#define MAX_LAG_NS (30 * NS_PER_S)
#define MAX_SILENCE_NS (30 * NS_PER_S)

const char *problem_name(enum problem problem)
{
	static const char *const names[PROBLEM_COUNT] = {
		"stalled",
		"cannot_save",
		"cgroup_missing",
		"no_kernel_events",
		"kubernetes_disconnected",
	};
	return names[problem];
}

struct health health_check(struct agent *agent)
{
	struct health health = { 0 };
	struct error **problems = health.problems;
	uint64_t lag_ns = agent_sink_lag_ns(agent->sink);
	if (lag_ns > MAX_LAG_NS)
		problems[PROBLEM_STALLED] =
			error_new("the recording is %s behind", text_duration(lag_ns).text);
	// Anybody may ask, so paths and the like stay in the log.
	int code = output_watch_look(agent->output_watch).trouble;
	if (code)
		problems[PROBLEM_CANNOT_SAVE] = error_from_errno(code, "files cannot be saved");
	if (targets_cgroup_is_gone(recorder_targets(agent->recorder)))
		problems[PROBLEM_CGROUP_MISSING] = error_new("the target cgroup does not exist");
	if (recorder_lacks_kernel_events(agent->recorder))
		problems[PROBLEM_NO_KERNEL_EVENTS] = error_new(
			"some or all of scheduling and CPU samples are not recorded; see the log");
	if (agent->pod_watch && !pod_watch_connected(agent->pod_watch))
		problems[PROBLEM_KUBERNETES_DISCONNECTED] = error_new("pods are not being watched");
	for (enum problem problem = 0; problem < PROBLEM_NO_KERNEL_EVENTS; problem++)
		health.failing |= problems[problem] != NULL;
	return health;
}

void health_deinit(struct health *health)
{
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++)
		error_free(health->problems[problem]);
}

struct error *health_check_alive(struct agent *agent)
{
	uint64_t silence_ns = agent_sink_silence_ns(agent->sink);
	return silence_ns > MAX_SILENCE_NS ? error_new("the recording has been stuck for %s",
						       text_duration(silence_ns).text)
					   : NULL;
}
