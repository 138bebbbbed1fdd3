// Puts the agent together, and takes it apart. The calling thread runs the pipeline.
#include "collector/agent/agent.h"

#include <malloc.h>
#include <signal.h>

#include "collector/agent/actions/jobs.h"
#include "collector/agent/actions/snapshots.h"
#include "collector/agent/agent_sink.h"
#include "collector/agent/api/routes.h"
#include "collector/agent/artifacts/credentials.h"
#include "collector/agent/artifacts/output_watch.h"
#include "collector/agent/config/file_link.h"
#include "collector/agent/pod_filter.h"
#include "collector/agent/profiles/profiles.h"
#include "collector/agent/reload.h"
#include "collector/agent/rules/urgency.h"
#include "collector/agent/statistics.h"
#include "collector/agent/subscriptions.h"
#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/http/libraries.h"
#include "collector/kubernetes/pod_events.h"
#include "collector/kubernetes/pod_sink.h"
#include "collector/platform/targets.h"
#include "collector/platform/worker.h"
#include "collector/store/flight/flight.h"

#define TRIM_INTERVAL_S 10

struct assembly {
	struct agent agent;
	struct agent_config *config;
	struct file_link config_link;
	struct api_server api_server;
	struct pod_filter *_Atomic pod_filter;
	struct http_server *server;
	struct worker housekeeper;
	bool told_cgroup_gone;
	uint64_t told_dropped_firings;
	pthread_mutex_t starting; // A signal may begin the stop before the start is complete.
};

static sigset_t only_sighup(void)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGHUP);
	return set;
}

static bool uses_kubernetes(const struct agent_config *config)
{
	return config->use_kubernetes || kubernetes_in_pod();
}

static void tell_of_cgroup(struct assembly *assembly)
{
	const char *cgroup = assembly->config->recording.target.cgroup;
	bool gone = targets_cgroup_is_gone(recorder_targets(assembly->agent.recorder));
	if (gone && !assembly->told_cgroup_gone)
		log_warning("the cgroup %s is gone; waiting for it", cgroup);
	else if (!gone && assembly->told_cgroup_gone)
		log_info("the cgroup %s is back", cgroup);
	assembly->told_cgroup_gone = gone;
}

static void tell_of_dropped_firings(struct assembly *assembly)
{
	uint64_t dropped = assembly->agent.dropped_firings;
	if (dropped > assembly->told_dropped_firings)
		log_warning("dropped %s of rules, since too many actions are under way",
			    text_counted(dropped - assembly->told_dropped_firings, "firing").text);
	assembly->told_dropped_firings = dropped;
}

static void *keep_house(void *context)
{
	struct assembly *assembly = context;
	sigset_t wanted = only_sighup();
	for (unsigned round = 1;; round++) {
		int caught = sigtimedwait(&wanted, NULL, &(struct timespec){ .tv_sec = 1 });
		if (assembly->housekeeper.stopping)
			return NULL;
		if (file_link_moved(&assembly->config_link) || caught == SIGHUP)
			agent_reload(&assembly->agent);
		if (assembly->server)
			http_server_tick(assembly->server);
		tell_of_cgroup(assembly);
		if (round % TRIM_INTERVAL_S == 0) {
			tell_of_dropped_firings(assembly);
			malloc_trim(0);
		}
	}
}

static void on_pods_changed(void *context)
{
	pod_filter_wake(((struct assembly *)context)->pod_filter);
}

static bool on_firing(void *context, const struct firing *firing)
{
	struct agent *agent = context;
	bool started = jobs_start_firing(agent->jobs, firing);
	agent->dropped_firings += !started;
	return started;
}

static void on_providers_needed(void *context, uint32_t pid, const struct provider_list *events,
				const struct provider_list *counters)
{
	subscriptions_want(((struct agent *)context)->subscriptions, pid, events, counters);
}

static void on_shed(void *context, const struct loss *loss)
{
	statistics_add_loss(((struct agent *)context)->statistics, loss);
}

// Ends all that uses the sources, while the pipeline still runs: a snapshot that is due is saved.
static void wind_down(void *context)
{
	struct assembly *assembly = context;
	struct agent *agent = &assembly->agent;
	SCOPED_LOCK(&assembly->starting);
	output_watch_guard_stop(agent->output_watch);
	assembly->housekeeper.stopping = true;
	if (assembly->housekeeper.started)
		pthread_kill(assembly->housekeeper.thread, SIGHUP);
	worker_stop(&assembly->housekeeper);
	if (agent->operations)
		operations_stop_all(agent->operations);
	jobs_finish(agent->jobs);
	http_server_stop(take_ptr(&assembly->server));
	subscriptions_stop(agent->subscriptions);
}

static struct error *start_kubernetes(struct assembly *assembly)
{
	struct agent *agent = &assembly->agent;
	const struct agent_config *config = agent->config;
	if (!uses_kubernetes(config))
		return NULL;
	TRY(api_server_init(&assembly->api_server, &config->kubernetes));
	TRY(pod_events_start(&assembly->api_server, agent->pods, &agent->pod_events));
	TRY(pod_watch_start(&assembly->api_server, agent->pods, on_pods_changed, assembly,
			    &agent->pod_watch));
	struct pod_filter *filter = NULL;
	TRY(pod_filter_start(recorder_targets(agent->recorder), agent->pods,
			     config->only_pods ? &config->pods : NULL, &filter));
	assembly->pod_filter = filter;
	return NULL;
}

// The steps that can fail before any target is touched.
static struct error *prepare(struct assembly *assembly)
{
	struct agent *agent = &assembly->agent;
	file_link_init(&assembly->config_link, agent->config_path);
	TRY(config_load(agent->config_path, &assembly->config));
	const struct agent_config *config = agent->config = assembly->config;
	agent->urgency = urgency_create();
	// The recorder blocks the signals that end the agent; later threads inherit that mask.
	struct recorder_options options = { .endless = true,
					    .relaxed = true,
					    .before_stop = wind_down,
					    .context = assembly,
					    .urgency = urgency_of,
					    .urgency_context = agent->urgency };
	TRY(recorder_create(&config->recording, &options, &agent->recorder));
	struct trace *trace = recorder_trace(agent->recorder);
	if (uses_kubernetes(config))
		trace->host = kubernetes_node_name(&config->kubernetes) ?: trace->host;
	agent->host = trace->host;
	TRY(artifacts_open(config->output.directory, config->output.max_size, &agent->artifacts));
	TRY(output_watch_start(agent->artifacts, &agent->output_watch));
	if (config->upload.endpoint)
		TRY(credentials_check(&config->upload));
	TRY(uploader_start(agent->host, agent->artifacts, &agent->uploader));
	if (config->http.address)
		TRY(http_server_create(&config->http, &assembly->server));
	agent->pods = pods_create();
	agent->statistics = statistics_create();
	agent->operations = operations_create(agent->artifacts, config->max_operations);
	agent->snapshots = snapshots_create();
	agent->jobs = jobs_create(agent);
	agent->rules = rules_create(&(struct rule_hooks){ on_firing, on_providers_needed, agent });
	return start_kubernetes(assembly);
}

static struct error *start(struct assembly *assembly)
{
	struct agent *agent = &assembly->agent;
	const struct agent_config *config = agent->config;
	TRY(recorder_start(agent->recorder));
	struct flight_options ring = { config->window_ns, config->ring_size, on_shed, agent };
	TRY(flight_create(recorder_trace(agent->recorder), &ring, &agent->flight));
	agent->subscriptions = subscriptions_create(recorder_dotnet(agent->recorder));
	agent_apply(agent, assembly->config);
	agent->profiles = profiles_create(agent);
	agent->sink = agent_sink_create(agent);
	if (assembly->server)
		TRY(http_server_start(assembly->server, agent_routes, agent));
	TRY(worker_start(&assembly->housekeeper, "braid-house", keep_house, assembly));
	log_info("recording: the last %s, in at most %s; %s; files go to %s",
		 text_duration(config->window_ns).text, text_size(config->ring_size).text,
		 text_counted(config->rules.count, "rule").text, config->output.directory);
	return NULL;
}

static void take_apart(struct assembly *assembly)
{
	struct agent *agent = &assembly->agent;
	pod_watch_stop(agent->pod_watch);
	pod_filter_stop(assembly->pod_filter);
	uploader_stop(agent->uploader);
	agent_sink_destroy(agent->sink);
	profiles_destroy(agent->profiles);
	flight_destroy(agent->flight);
	recorder_destroy(agent->recorder);
	urgency_destroy(agent->urgency);
	http_server_stop(assembly->server);
	jobs_destroy(agent->jobs);
	snapshots_destroy(agent->snapshots);
	rules_destroy(agent->rules);
	subscriptions_destroy(agent->subscriptions);
	operations_destroy(agent->operations);
	statistics_destroy(agent->statistics);
	pod_events_stop(agent->pod_events);
	api_server_deinit(&assembly->api_server);
	pods_destroy(agent->pods);
	output_watch_stop(agent->output_watch);
	artifacts_close(agent->artifacts);
	config_release(assembly->config);
	file_link_deinit(&assembly->config_link);
}

struct error *agent_run(const char *config_path)
{
	sigset_t sighup = only_sighup();
	pthread_sigmask(SIG_BLOCK, &sighup, NULL);
	// The recorder would stop on a SIGHUP left at its default. Being blocked, it still arrives.
	signal(SIGHUP, SIG_IGN);
	TRY(http_libraries_load());
	struct assembly assembly = { .agent.config_path = config_path };
	struct agent *agent = &assembly.agent;
	struct error *err = prepare(&assembly);
	if (!err) {
		pthread_mutex_lock(&assembly.starting);
		err = start(&assembly);
		pthread_mutex_unlock(&assembly.starting);
	}
	if (!err) {
		struct pod_sink sink;
		pod_sink_init(&sink, recorder_trace(agent->recorder), agent->pods,
			      agent_sink_input(agent->sink));
		err = recorder_run(agent->recorder, &sink.sink);
	}
	take_apart(&assembly);
	libcurl.global_cleanup();
	return err;
}
