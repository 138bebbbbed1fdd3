#include "collector/agent/pod_filter.h"

#include "collector/platform/procfs.h"
#include "collector/platform/worker.h"

// A container's first process is forked outside its pod, and moved in before this age.
#define SETTLED_NS (5 * NS_PER_S)
#define IDLE_NS (10 * NS_PER_S)

struct pod_filter {
	struct targets *targets;
	struct pods *pods;
	const struct filter *wanted;
	struct worker worker;

	pthread_mutex_t lock;
	struct map announced; // By pid: 1, or 2 if it looks like .NET.
};

static bool has_settled(uint32_t pid)
{
	struct process_stat stat;
	return procfs_stat(pid, &stat) &&
	       procfs_start_ns(stat.start_ticks) + SETTLED_NS < clock_now_ns();
}

static void check(struct pod_filter *filter, uint32_t pid, bool settled)
{
	scoped_pod struct pod *pod = NULL;
	enum pod_lookup found = pods_find_process(filter->pods, pid, &pod);
	bool unwanted = found == POD_OPTED_OUT;
	if (filter->wanted && found == POD_KNOWN)
		unwanted |= !filter_matches_pod(filter->wanted, pod);
	if (filter->wanted && found == POD_NONE)
		unwanted |= settled || has_settled(pid);
	if (unwanted)
		targets_exclude(filter->targets, pid);
}

static void check_all(struct pod_filter *filter)
{
	size_t count = 0;
	scoped_free uint32_t *pids = targets_list(filter->targets, &count);
	for (size_t i = 0; i < count; i++)
		check(filter, pids[i], false);
}

static void on_target(void *context, uint32_t pid, enum target_change change)
{
	struct pod_filter *filter = context;
	if (change == TARGET_REMOVED)
		return;
	SCOPED_LOCK(&filter->lock);
	bool is_dotnet = change == TARGET_MAY_BE_DOTNET || change == TARGET_IS_DOTNET;
	must_put(&filter->announced, pid, MAP_VALUE(1 + is_dotnet));
	worker_wake(&filter->worker);
}

static struct map take_announced(struct pod_filter *filter)
{
	SCOPED_LOCK(&filter->lock);
	struct map taken = filter->announced;
	filter->announced = (struct map){ 0 };
	return taken;
}

static void *run(void *context)
{
	struct pod_filter *filter = context;
	uint64_t version = 0, due_ns = 0;
	while (worker_sleep(&filter->worker, IDLE_NS)) {
		scoped(map_deinit) struct map announced = take_announced(filter);
		map_for_each(slot, &announced)
			check(filter, (uint32_t)slot->key, MAP_NUMBER(slot->value) == 2);
		if (version == pods_version(filter->pods) &&
		    !(filter->wanted && clock_now_ns() > due_ns))
			continue;
		version = pods_version(filter->pods);
		due_ns = clock_now_ns() + IDLE_NS;
		check_all(filter);
	}
	return NULL;
}

struct error *pod_filter_start(struct targets *targets, struct pods *pods,
			       const struct filter *wanted, struct pod_filter **out)
{
	struct pod_filter *filter =
		must_make(struct pod_filter, .targets = targets, .pods = pods, .wanted = wanted);
	targets_listen(targets, on_target, filter);
	check_all(filter);
	struct error *err = worker_start(&filter->worker, "braid-pods", run, filter);
	if (err)
		pod_filter_stop(filter);
	else
		*out = filter;
	return err;
}

void pod_filter_wake(struct pod_filter *filter)
{
	if (filter)
		worker_wake(&filter->worker);
}

void pod_filter_stop(struct pod_filter *filter)
{
	if (!filter)
		return;
	targets_unlisten(filter->targets, filter);
	worker_stop(&filter->worker);
	map_deinit(&filter->announced);
	free(filter);
}
