// The routes that need no token: health and metrics.
#include <dirent.h>
#include <malloc.h>
#include <time.h>

#include "collector/agent/agent_sink.h"
#include "collector/agent/api/routes.h"
#include "collector/agent/artifacts/output_watch.h"
#include "collector/agent/statistics.h"
#include "collector/base/log.h"
#include "collector/kubernetes/pod_events.h"
#include "collector/pipeline/budget/governor.h"
#include "collector/platform/files/proxy.h"
#include "collector/platform/procfs.h"
#include "collector/platform/targets.h"
#include "collector/store/flight/flight.h"

#define MAX_LAG_NS (30 * NS_PER_S)
#define MAX_SILENCE_NS (30 * NS_PER_S)

enum problem {
	PROBLEM_STALLED,
	PROBLEM_CANNOT_SAVE,
	PROBLEM_CGROUP_MISSING,
	// With these it still records and saves.
	PROBLEM_NO_KERNEL_EVENTS,
	PROBLEM_KUBERNETES_DISCONNECTED,
	PROBLEM_CONFIG_REFUSED,
	PROBLEM_RESTART_NEEDED,
	PROBLEM_COUNT,
};

static const char *const problem_names[PROBLEM_COUNT] = {
	"stalled",
	"cannot_save",
	"cgroup_missing",
	"no_kernel_events",
	"kubernetes_disconnected",
	"config_refused",
	"restart_needed",
};

struct health {
	struct error *problems[PROBLEM_COUNT]; // NULL where there is none.
	bool failing;
};

static struct health health_check(struct agent *agent)
{
	struct health health = { 0 };
	struct error **problems = health.problems;
	uint64_t lag_ns = agent_sink_lag_ns(agent->sink);
	if (lag_ns > MAX_LAG_NS)
		problems[PROBLEM_STALLED] =
			error_new("the recording is %s behind", text_duration(lag_ns).text);
	// These routes need no token, so paths and the like stay in the log.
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
	if (agent->config_refused)
		problems[PROBLEM_CONFIG_REFUSED] = error_new("the last reload failed; see the log");
	if (agent->restart_needed)
		problems[PROBLEM_RESTART_NEEDED] =
			error_new("some changes take effect at the next start; see the log");
	for (enum problem problem = 0; problem < PROBLEM_NO_KERNEL_EVENTS; problem++)
		health.failing |= problems[problem] != NULL;
	return health;
}

static void health_deinit(struct health *health)
{
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++)
		error_free(health->problems[problem]);
}

static void reply_well(struct http_request *request, const char *detail)
{
	struct json *json = http_begin_json(request, '{');
	json_put_text(json, "status", *detail ? "degraded" : "ok");
	if (*detail)
		json_put_text(json, "detail", detail);
	http_reply_json(request, 200);
}

void route_health(void *context, struct http_request *request)
{
	scoped(health_deinit) struct health health = health_check(context);
	scoped_buffer struct buffer detail = { 0 };
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++)
		if (health.problems[problem])
			buffer_printf(&detail, "%s%s: %s", detail.size ? "; " : "",
				      problem_names[problem], health.problems[problem]->message);
	if (health.failing)
		http_reply_error(request, 503, error_new("%s", buffer_text(&detail)));
	else
		reply_well(request, buffer_text(&detail));
}

// Fails only for what a restart would mend, and touches no file.
void route_liveness(void *context, struct http_request *request)
{
	uint64_t silence_ns = agent_sink_silence_ns(((struct agent *)context)->sink);
	if (silence_ns > MAX_SILENCE_NS)
		http_reply_error(request, 503,
				 error_new("the recording has been stuck for %s",
					   text_duration(silence_ns).text));
	else
		reply_well(request, "");
}

static void append_metric(struct buffer *out, const char *name, const char *help, double value)
{
	const char *ending = strrchr(name, '_');
	metric_append_header(out, name, strcmp(ending, "_total") == 0 ? "counter" : "gauge", help);
	buffer_printf(out, "%s %.15g\n", name, value);
}

static unsigned count_descriptors(void)
{
	unsigned count = 0;
	DIR *directory = opendir("/proc/self/fd");
	if (!directory)
		return 0;
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	closedir(directory);
	return count - 1;
}

static void append_own_cost(struct buffer *out)
{
	scoped_buffer struct buffer status = { 0 };
	uint64_t resident_kib = 0;
	if (procfs_read(&status, "/proc/self/status"))
		procfs_keyed_number(buffer_text(&status), "VmRSS:", &resident_kib);
	append_metric(out, "process_cpu_seconds_total",
		      "The agent's CPU time, without that of BPF.",
		      (double)cpu_ns_with_file_proxies() / NS_PER_S);
	append_metric(out, "process_resident_memory_bytes", "The agent's resident memory.",
		      (double)(resident_kib * KIB));
	struct mallinfo2 heap = mallinfo2();
	append_metric(out, "process_heap_bytes", "What the agent has allocated, without the ring.",
		      (double)(heap.uordblks + heap.hblkhd));
	append_metric(out, "process_open_fds", "The agent's open descriptors.",
		      count_descriptors());
}

static void append_spending(struct buffer *out, struct agent *agent)
{
	struct spending spending = governor_spending(recorder_governor(agent->recorder));
	append_metric(out, "braid_bpf_seconds_total",
		      "The time that the agent's BPF programs took.",
		      (double)spending.bpf_ns / NS_PER_S);
	append_metric(out, "braid_target_cost_seconds_total",
		      "An estimate of what exceptions, contention and allocations cost to send.",
		      (double)spending.in_targets_ns / NS_PER_S);
	if (spending.budget)
		append_metric(out, "braid_budget_cores",
			      "What those two and the agent's CPU time may add up to.",
			      spending.budget);
	metric_append_header(out, "braid_reduced_processes", "gauge",
			     "Processes of which less is recorded, to keep to the budget.");
	for (enum detail_subject subject = 0; subject < DETAIL_SUBJECTS; subject++)
		buffer_printf(out, "braid_reduced_processes{subject=\"%s\"} %llu\n",
			      detail_subject_names[subject],
			      (unsigned long long)spending.reduced[subject]);
}

static void append_storage(struct buffer *out, struct agent *agent)
{
	struct flight_usage ring = flight_usage(agent->flight);
	append_metric(out, "braid_flight_recorder_bytes", "The size of the ring.",
		      (double)ring.size);
	append_metric(out, "braid_flight_recorder_seconds",
		      "The time that the ring covers for every process.",
		      (double)ring.whole_ns / NS_PER_S);
	struct output_state output = output_watch_look(agent->output_watch);
	append_metric(out, "braid_artifacts", "Files in the output directory.",
		      (double)output.count);
	append_metric(out, "braid_artifacts_bytes", "Their size.", (double)output.size);
	append_metric(out, "braid_artifacts_evicted_total", "Files that gave way to newer ones.",
		      (double)artifacts_evicted(agent->artifacts));
	struct upload_totals uploads = uploader_totals(agent->uploader);
	append_metric(out, "braid_uploads_total", "Files uploaded.", (double)uploads.succeeded);
	append_metric(out, "braid_upload_failures_total", "Tries to upload that failed.",
		      (double)uploads.failed);
}

static void append_health(struct buffer *out, struct agent *agent)
{
	scoped(health_deinit) struct health health = health_check(agent);
	append_metric(out, "braid_healthy", "1 while /healthz answers 200.", !health.failing);
	metric_append_header(out, "braid_problem", "gauge", "1 while the agent has that problem.");
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++)
		buffer_printf(out, "braid_problem{problem=\"%s\"} %d\n", problem_names[problem],
			      health.problems[problem] != NULL);
	append_metric(out, "braid_snapshots_incomplete_total",
		      "Snapshots that lack what the ring could not keep.",
		      (double)agent->incomplete_snapshots);
	append_metric(out, "braid_firings_dropped_total",
		      "Firings for which too many actions were under way.",
		      (double)agent->dropped_firings);
	append_metric(out, "braid_log_messages_dropped_total",
		      "Messages that standard error did not take.", (double)log_dropped_count());
}

static void append_kubernetes(struct buffer *out, struct agent *agent)
{
	static const char events[] = "braid_kubernetes_events_total";
	append_metric(out, "braid_kubernetes_connected", "1 while pods are being watched.",
		      pod_watch_connected(agent->pod_watch));
	metric_append_header(out, events, "counter", "Events for pods, by what became of them.");
	pod_events_append_counts(agent->pod_events, events, out);
}

void route_metrics(void *context, struct http_request *request)
{
	struct agent *agent = context;
	scoped_buffer struct buffer text = { 0 };
	statistics_append_metrics(agent->statistics, &text);
	rules_append_metrics(agent->rules, &text);
	operations_append_metrics(agent->operations, &text);
	append_storage(&text, agent);
	append_health(&text, agent);
	append_own_cost(&text);
	append_spending(&text, agent);
	append_metric(&text, "braid_lag_seconds", "How far the recording is behind the present.",
		      (double)agent_sink_lag_ns(agent->sink) / NS_PER_S);
	append_metric(&text, "braid_config_reload_failures_total", "Reloads that were refused.",
		      (double)agent->failed_reloads);
	if (agent->pod_watch)
		append_kubernetes(&text, agent);
	http_reply_text(request, "text/plain; version=0.0.4; charset=utf-8", buffer_span(&text));
}
