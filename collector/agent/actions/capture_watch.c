#include "collector/agent/actions/capture_watch.h"

#include <inttypes.h>

#include "collector/base/clock.h"
#include "collector/platform/cgroup/cgroup.h"
#include "collector/source/dotnet/source.h"

#define LOOK_INTERVAL_NS (200 * NS_PER_MS)
#define LONGEST_HALT_NS NS_PER_S
#define PARTING_NS NS_PER_S

// Not process_is_halted: a memory dump's own writer stops the target as a debugger does.
static bool is_stopped_or_frozen(uint32_t pid)
{
	struct process_stat stat;
	return pid && procfs_stat(pid, &stat) && (stat.state == 'T' || cgroup_frozen(pid));
}

static struct error *halted_error(uint32_t pid)
{
	return error_new("pid %" PRIu32 " is stopped or frozen", pid);
}

static void keep_watch(void *context)
{
	struct capture_watch *watch = context;
	struct ipc_endpoint *endpoint = watch->endpoint;
	uint64_t now_ns = clock_now_ns();
	if (now_ns < watch->next_look_ns || endpoint->give_up_ns)
		return;
	watch->next_look_ns = now_ns + LOOK_INTERVAL_NS;
	enum action_kind kind = watch->task->action->kind;
	bool stopping = watch->task->operation->stopping;
	// A dump that is under way has to be seen to its end, or the target would suffer.
	if (stopping && kind == ACTION_COUNTERS)
		endpoint->give_up_ns = now_ns + PARTING_NS;
	if (!is_stopped_or_frozen(endpoint->pid)) {
		watch->halted_since_ns = 0;
		return;
	}
	watch->halted_since_ns = watch->halted_since_ns ?: now_ns;
	// A memory dump goes on when its target does, and would fill a directory that nobody
	// empties.
	if (stopping ||
	    (kind != ACTION_COREDUMP && now_ns >= watch->halted_since_ns + LONGEST_HALT_NS)) {
		watch->found_halted = true;
		endpoint->give_up_ns = now_ns;
	}
}

struct error *capture_watch_init(struct capture_watch *watch, const struct task *task)
{
	watch->task = task;
	TRY(dotnet_source_endpoint(recorder_dotnet(task->agent->recorder), task->subject->pid,
				   &watch->endpoint));
	watch->endpoint->keep_watch = keep_watch;
	watch->endpoint->watch_context = watch;
	return is_stopped_or_frozen(watch->endpoint->pid) ? halted_error(watch->endpoint->pid)
							  : NULL;
}

void capture_watch_deinit(struct capture_watch *watch)
{
	ipc_endpoint_release(watch->endpoint);
}

struct error *capture_watch_explain(const struct capture_watch *watch, struct error *err)
{
	if (!err || !watch->found_halted)
		return err;
	error_free(err);
	return halted_error(watch->endpoint->pid);
}
