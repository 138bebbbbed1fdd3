#include "collector/source/dotnet/admission.h"

#include "collector/platform/procfs.h"

#define MAX_ANCESTORS 64
#define PATIENCE_WITH_THE_TARGETS_NS (300 * NS_PER_MS)

static bool descends_from_a_target(struct targets *targets, uint32_t pid)
{
	struct process_stat stat;
	for (int i = 0; i < MAX_ANCESTORS && pid; i++, pid = stat.parent_pid) {
		if (targets_contains(targets, pid))
			return true;
		if (!procfs_stat(pid, &stat))
			return false;
	}
	return false;
}

static bool adopt(struct targets *targets, uint32_t pid)
{
	targets_announce(targets, pid, TARGET_ADDED);
	return targets_contains(targets, pid); // It may have been excluded.
}

static bool soon_matches(struct targets *targets, uint32_t pid)
{
	uint64_t deadline_ns = clock_now_ns() + PATIENCE_WITH_THE_TARGETS_NS;
	while (!targets_contains(targets, pid)) {
		if (clock_now_ns() > deadline_ns)
			return false;
		clock_sleep_ns(10 * NS_PER_MS);
	}
	return true;
}

bool admission_admits(const struct runtime *runtime)
{
	const struct target_spec *spec = &runtime->source->config->target;
	struct targets *targets = runtime->source->context->targets;
	uint32_t pid = runtime->endpoint->pid;
	if (runtime->arrival == BY_OWN_SOCKET)
		return true;
	// Any user can connect to the launch port. An orphan is believed only if it is ours.
	if (runtime->arrival == BY_LAUNCH_PORT)
		return pid &&
		       (descends_from_a_target(targets, pid) || runtime->peer.uid == geteuid()) &&
		       adopt(targets, pid);
	bool takes_all =
		spec->all || !(spec->pids.count || spec->name || spec->cgroup || spec->command);
	if (takes_all)
		return !pid || adopt(targets, pid);
	if (pid && (spec->name || spec->cgroup || spec->command))
		return soon_matches(targets, pid);
	return pid && targets_contains(targets, pid);
}
