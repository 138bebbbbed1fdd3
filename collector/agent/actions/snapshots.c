// The first job that finds nobody writing writes one file for all that wait; each gets a hard link.
#include "collector/agent/actions/snapshots.h"

#include "collector/agent/actions/actions.h"
#include "collector/agent/actions/snapshot_gaps.h"
#include "collector/base/lock.h"
#include "collector/store/segments.h"

// How long to wait for the recording to reach the time that was asked for. The merger waits nearly
// this long for the process's own events.
#define MAX_CATCH_UP_NS (12 * NS_PER_S)
// And to reach the present, which is welcome but not worth waiting for a stalled process.
#define MAX_EXTRA_WAIT_NS (500 * NS_PER_MS)
// And for the pipeline thread to close the open segment, which may hold the cause. That thread
// waits for no target.
#define MAX_CUT_WAIT_NS (60 * NS_PER_S)
#define BEST_COMPRESSION 20 // Several times what zstd usually achieves.

struct request {
	const struct task *task;
	struct snapshot_extent *extent;
	bool served;
};

struct request_list {
	struct request **items;
	size_t count, capacity;
};

struct snapshots {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct request_list waiting; // Oldest first.
	bool writing;
};

struct snapshots *snapshots_create(void)
{
	return must_new(struct snapshots);
}

void snapshots_destroy(struct snapshots *snapshots)
{
	if (snapshots)
		array_deinit(&snapshots->waiting);
	free(snapshots);
}

// True once it is this request's turn to write, and `batch` has it and those it may serve. False
// once another has served it.
static bool await_turn(struct snapshots *snapshots, struct request *request,
		       struct request_list *batch)
{
	SCOPED_LOCK(&snapshots->lock);
	*array_add(&snapshots->waiting) = request;
	while (!request->served && (snapshots->writing || snapshots->waiting.items[0] != request))
		pthread_cond_wait(&snapshots->changed, &snapshots->lock);
	if (request->served)
		return false;
	snapshots->writing = true;
	*array_add(batch) = request;
	// A download is neither compressed nor encrypted, so it cannot share a stored file. Nor can
	// jobs from either side of a reload, which may differ in the same way.
	array_for_each(other, &snapshots->waiting)
		if (*other != request && (*other)->task->stored == request->task->stored &&
		    (*other)->task->config == request->task->config)
			*array_add(batch) = *other;
	return true;
}

static void end_turn(struct snapshots *snapshots, struct request_list *served)
{
	SCOPED_LOCK(&snapshots->lock);
	array_for_each(request, served)
		(*request)->served = true;
	array_keep(request, &snapshots->waiting, !(*request)->served);
	snapshots->writing = false;
	pthread_cond_broadcast(&snapshots->changed);
	array_deinit(served);
}

static struct error *write_file(const struct task *task, const struct flight_hold *hold)
{
	if (!hold->count)
		return error_new("nothing has been recorded yet");
	scoped_output struct output *output = NULL;
	TRY(task_open_draft(task, &output));
	struct nettrace_sink_options options = task_wrapping(task);
	uint64_t size = 0;
	for (size_t i = 0; i < hold->count; i++)
		size += hold->segments[i].bytes.size;
	// Else older files would be removed for one that can never fit.
	struct error *err = artifacts_check_size(task->agent->artifacts,
						 options.compress ? size / BEST_COMPRESSION : size);
	task->operation->unsaved = err;
	TRY(err);
	return segments_save(recorder_trace(task->agent->recorder), hold->segments, hold->count,
			     output, &options);
}

static struct error *describe(const struct task *task, const struct flight_hold *hold,
			      const struct request_list *batch)
{
	scoped_free struct snapshot_extent **extents =
		must_new_array(struct snapshot_extent *, batch->count);
	for (size_t i = 0; i < batch->count; i++)
		extents[i] = batch->items[i]->extent;
	return snapshot_describe(recorder_trace(task->agent->recorder), task->config->window_ns,
				 hold, extents, batch->count);
}

static bool link_draft(const struct task *task, const char *written)
{
	struct artifacts *artifacts = task->agent->artifacts;
	struct error *err = artifacts_begin_draft(artifacts, &task->operation->draft);
	bool linked = !err && link(written, task->operation->draft) == 0;
	error_free(err);
	if (!linked)
		artifacts_end_draft(artifacts, take_ptr(&task->operation->draft));
	return linked;
}

// Leaves in the batch only those that need no turn of their own: the first, and the linked ones.
static struct error *write_for(struct request_list *batch)
{
	const struct task *task = batch->items[0]->task;
	uint64_t cause_ns = UINT64_MAX;
	array_for_each(request, batch)
		cause_ns = min_u64(cause_ns, (*request)->task->time_ns);
	scoped(flight_release) struct flight_hold hold =
		flight_hold(task->agent->flight, cause_ns, MAX_CUT_WAIT_NS);
	struct error *err = write_file(task, &hold) ?: describe(task, &hold, batch);
	size_t served = 1;
	while (!err && served < batch->count &&
	       link_draft(batch->items[served]->task, task->operation->draft))
		served++;
	batch->count = served;
	return err;
}

struct error *capture_snapshot(const struct task *task, struct summary *summary)
{
	struct agent *agent = task->agent;
	uint64_t due_ns = task->time_ns + task->action->duration_ns;
	operation_set_running(task->operation);
	operation_sleep_until(task->operation, due_ns);
	if (task->operation->cancelled)
		return NULL;
	recorder_hurry(agent->recorder);
	uint64_t now_ns = clock_now_ns();
	scoped(snapshot_extent_deinit) struct snapshot_extent extent = {
		.cause = task->claim,
		.wants_memory = task->rule && (task->rule->when.kind == WHEN_MEMORY ||
					       task->rule->when.kind == WHEN_PROCESS_EXIT),
		.until_ns = min_u64(max_u64(due_ns, task->previous_end_ns), now_ns)
	};
	struct request request = { task, &extent, false };
	recorder_expedite(agent->recorder, task->subject->pid, extent.until_ns + 1);
	flight_await(agent->flight, extent.until_ns, MAX_CATCH_UP_NS);
	flight_await(agent->flight, now_ns, MAX_EXTRA_WAIT_NS);

	struct request_list batch = { 0 };
	if (await_turn(agent->snapshots, &request, &batch)) {
		struct error *err = write_for(&batch);
		end_turn(agent->snapshots, &batch);
		TRY(err);
	}
	snapshot_extent_put_json(&summary->json, &extent);
	snapshot_append_lack(summary->lack, &extent);
	return NULL;
}
