// The actions that ask one runtime for something: its heap's graph, its memory, its counters.
#include "collector/agent/actions/actions.h"
#include "collector/agent/subscriptions.h"
#include "collector/base/clock.h"
#include "collector/diagnostics/counters_watch.h"
#include "collector/diagnostics/startup.h"
#include "collector/pipeline/gcdump.h"
#include "collector/platform/cgroup/cgroup.h"

#define RECORD_SEPARATOR 0x1e
#define LOOK_INTERVAL_NS (200 * NS_PER_MS)
#define LONGEST_HALT_NS NS_PER_S
#define PARTING_NS NS_PER_S

// Gives up on a target that cannot answer, since the capture holds one of the few slots that all
// processes share, and the agent's stop waits for it.
struct capture_watch {
	const struct task *task;
	struct ipc_endpoint *endpoint;
	_Atomic uint64_t next_look_ns, halted_since_ns;
	_Atomic bool found_halted;
};

// Not process_is_halted: a memory dump's own writer stops the target as a debugger does.
static bool is_stopped_or_frozen(uint32_t pid)
{
	struct process_stat stat;
	return pid && procfs_stat(pid, &stat) && (stat.state == 'T' || cgroup_frozen(pid));
}

static struct error *halted_error(uint32_t pid)
{
	return error_new("pid %u is stopped or frozen", pid);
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
	// A memory dump is waited for: it resumes with its target, and nobody would remove its
	// file.
	if (stopping ||
	    (kind != ACTION_COREDUMP && now_ns >= watch->halted_since_ns + LONGEST_HALT_NS)) {
		watch->found_halted = true;
		endpoint->give_up_ns = now_ns;
	}
}

static struct error *capture_watch_init(struct capture_watch *watch, const struct task *task)
{
	watch->task = task;
	TRY(dotnet_source_endpoint(recorder_dotnet(task->agent->recorder), task->subject->pid,
				   &watch->endpoint));
	watch->endpoint->keep_watch = keep_watch;
	watch->endpoint->watch_context = watch;
	return is_stopped_or_frozen(watch->endpoint->pid) ? halted_error(watch->endpoint->pid)
							  : NULL;
}

static void capture_watch_deinit(struct capture_watch *watch)
{
	ipc_endpoint_release(watch->endpoint);
}

// Takes the capture's outcome, and names the true cause if the watch ended it.
static struct error *capture_watch_explain(const struct capture_watch *watch, struct error *err)
{
	if (!err || !watch->found_halted)
		return err;
	error_free(err);
	return halted_error(watch->endpoint->pid);
}

struct error *capture_gcdump(const struct task *task, struct summary *summary)
{
	scoped(capture_watch_deinit) struct capture_watch watch = { 0 };
	scoped_output struct output *output = NULL;
	TRY(capture_watch_init(&watch, task));
	TRY(task_open_draft(task, &output));
	operation_set_running(task->operation);
	scoped(gcdump_summary_deinit) struct gcdump_summary heap = { 0 };
	struct gcdump_options options = { .cancel = &task->operation->stopping };
	TRY(capture_watch_explain(&watch, gcdump_take(watch.endpoint, &options, output, &heap)));
	json_put_number(&summary->json, "objects", heap.objects);
	json_put_number(&summary->json, "heap_bytes", heap.bytes);
	return output_finish(output);
}

struct error *capture_coredump(const struct task *task, struct summary *summary)
{
	scoped(capture_watch_deinit) struct capture_watch watch = { 0 };
	scoped_output struct output *output = NULL;
	TRY(capture_watch_init(&watch, task));
	TRY(task_open_draft(task, &output));
	operation_set_running(task->operation);
	struct coredump_options options = { .type = task->action->dump_type,
					    .max_bytes = task->config->output.max_size,
					    .cancel = &task->operation->stopping };
	TRY(capture_watch_explain(&watch, coredump_take(watch.endpoint, &options, output)));
	return output_finish(output);
}

struct counter_writer {
	const struct task *task;
	struct output *output;
	struct error *error;
};

// RFC 7464, with dotnet-monitor's keys.
static void write_counter(void *context, const struct counter_value *counter)
{
	struct counter_writer *writer = context;
	if (!counter_has_value(counter) || writer->error)
		return;
	scoped_buffer struct buffer tags = { 0 };
	buffer_puts(&tags, counter->tags);
	if (counter->kind == COUNTER_QUANTILE)
		buffer_printf(&tags, "%sPercentile=%g", tags.size ? "," : "",
			      counter->quantile * 100);
	scoped_buffer struct buffer text = { 0 };
	buffer_u8(&text, RECORD_SEPARATOR);
	struct json *json = &(struct json){ .out = &text };
	json_open(json, NULL, '{');
	json_put_text(json, "timestamp", text_utc(clock_unix_of(counter->record->time_ns)).text);
	json_put_text(json, "provider", counter->provider);
	json_put_text(json, "name", counter->name);
	json_put_text(json, "displayName", counter->display_name);
	json_put_text(json, "unit", counter->unit);
	json_put_text(json, "counterType", counter->kind == COUNTER_RATE ? "Rate" : "Metric");
	json_put_text(json, "tags", buffer_text(&tags));
	json_put_text(json, "meterTags", counter->meter_tags);
	json_put_text(json, "instrumentTags", counter->instrument_tags);
	json_put_text(json, "meterVersion", counter->meter_version);
	json_put_number(json, "instance", counter->instance);
	json_put_real(json, "value", counter->value);
	json_close(json, "}\n");
	writer->error =
		output_write(writer->output, text.data, text.size) ?: output_flush(writer->output);
	if (writer->error ||
	    output_size(writer->output) > writer->task->config->output.max_size / 2)
		operation_stop(writer->task->operation, false);
}

static struct error *await_startup(const struct task *task, const struct capture_watch *watch)
{
	struct startup_watch startup = { .pid = watch->endpoint->pid };
	while (!task->operation->stopping && !startup_is_over(&startup)) {
		startup_explain_wait(&startup);
		if (!ipc_wait_slice_ms(watch->endpoint, UINT64_MAX))
			return capture_watch_explain(watch, ipc_timed_out());
		operation_sleep_until(task->operation, clock_now_ns() + STARTUP_LOOK_INTERVAL_NS);
	}
	return task->operation->stopping ? error_from_errno(ECANCELED, "starting") : NULL;
}

struct error *capture_counters(const struct task *task, struct summary *summary)
{
	scoped(capture_watch_deinit) struct capture_watch watch = { 0 };
	scoped_output struct output *output = NULL;
	TRY(capture_watch_init(&watch, task));
	TRY(await_startup(task, &watch));
	TRY(task_open_draft(task, &output));
	TRY(output_commit(output)); // A client reads it as it grows.
	operation_set_running(task->operation);
	struct counter_writer writer = { .task = task, .output = output };
	struct error *err =
		counters_watch(watch.endpoint, &task->action->counters, task->action->duration_ns,
			       &task->operation->stopping, write_counter, &writer);
	subscriptions_renew(task->agent->subscriptions, task->subject->pid);
	return error_first(capture_watch_explain(&watch, err), writer.error)
		       ?: output_finish(output);
}
