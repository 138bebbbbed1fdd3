// The action that makes a trace of what comes, by a recording of its own, which leaves the flight
// recorder's history alone.
#include "collector/agent/actions/actions.h"
#include "collector/agent/subscriptions.h"
#include "collector/diagnostics/buffer_budget.h"
#include "collector/kubernetes/pod_sink.h"

// Ends a recording when it is told to, or is about to outgrow the quota.
struct bounded_sink {
	struct sink sink;
	struct sink *file;
	const struct task *task;
	struct recorder *recorder;
};

static struct error *advance(struct sink *sink, uint64_t time_ns)
{
	struct bounded_sink *self = CONTAINER_OF(sink, struct bounded_sink, sink);
	if (self->task->operation->stopping ||
	    nettrace_sink_size(self->file) > self->task->config->output.max_size / 2)
		recorder_stop(self->recorder);
	return NULL;
}

static struct error *record_to(const struct task *task, struct recorder *recorder,
			       struct output *output)
{
	TRY(recorder_start(recorder));
	struct bounded_sink bounded = {
		.sink = { .advance = advance },
		.task = task,
		.recorder = recorder,
	};
	struct nettrace_sink_options options = task_wrapping(task);
	TRY(nettrace_sink_create(recorder_trace(recorder), output, &options, &bounded.file));
	struct tee tee;
	struct pod_sink with_pods;
	pod_sink_init(&with_pods, recorder_trace(recorder), task->agent->pods,
		      tee_init(&tee, (struct sink *[]){ &bounded.sink, bounded.file, NULL }));
	operation_set_running(task->operation);
	struct error *err = recorder_run(recorder, &with_pods.sink);
	sink_destroy(bounded.file);
	return err;
}

struct error *capture_trace(const struct task *task, struct summary *summary)
{
	uint32_t pid = task->subject->pid;
	struct recording_config config = task->action->events;
	config.target.pids.items = &pid;
	config.target.pids.count = 1;
	// Each user_events session would leave a descriptor behind in the target.
	config.session = SESSION_STREAM;
	// Clients of dotnet-monitor ask for large buffers whatever the target can spare.
	config.buffer_mb = (uint32_t)min_u64(config.buffer_mb, buffer_budget_offer_mb(pid));

	scoped_output struct output *output = NULL;
	TRY(task_open_draft(task, &output));
	struct recorder_options options = { .duration_ns = task->action->duration_ns,
					    .leave_signals = true,
					    .parent_source =
						    recorder_dotnet(task->agent->recorder) };
	struct recorder *recorder = NULL;
	TRY(recorder_create(&config, &options, &recorder));
	recorder_trace(recorder)->host = task->agent->host;
	struct error *err = record_to(task, recorder, output);
	recorder_destroy(recorder);
	subscriptions_renew(task->agent->subscriptions, pid);
	return err;
}
