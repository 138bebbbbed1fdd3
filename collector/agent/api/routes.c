// The table of routes, and those that only look things up.
#include "collector/agent/api/routes.h"

#include <strings.h>

#include "collector/agent/statistics.h"
#include "collector/base/clock.h"
#include "collector/base/text.h"
#include "collector/http/json_tree.h"

#define PROCESS " pid uid name "
#define CAPTURE PROCESS "egressProvider tags "

static struct error *not_found(const char *what, const struct http_request *request)
{
	struct error *err = error_new("there is no %s '%s'", what, http_argument(request));
	err->code = ENOENT;
	return err;
}

// Leaves 0 if the request names no process.
static struct error *optional_pid(struct agent *agent, const struct http_request *request,
				  uint32_t *pid)
{
	scoped(subject_deinit) struct subject subject = { 0 };
	if (request_names_process(request))
		TRY(request_find_process(agent, request, &subject));
	*pid = subject.pid;
	return NULL;
}

static void route_info(void *context, struct http_request *request)
{
	struct agent *agent = context;
	const char *port = agent->config->recording.target.port_path;
	struct agent_config *latest = rules_config(agent->rules);
	const char *const names[] = { "metrics", "memory_dumps", "kubernetes", "upload" };
	const bool enabled[] = { true, latest->allow_memory_dumps, agent->pod_watch,
				 latest->upload.endpoint };
	config_release(latest);
	struct json *json = http_begin_json(request, '{');
	json_put_text(json, "version", BRAID_VERSION);
	scoped_free char *runtime_version = newest_runtime_version(agent);
	json_put_text(json, "runtimeVersion", runtime_version);
	json_put_text(json, "diagnosticPortMode", port ? "Listen" : "Connect");
	json_put_text(json, "diagnosticPortName", port);
	json_put_text(json, "host", agent->host);
	json_open(json, "capabilities", '[');
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		json_open(json, NULL, '{');
		json_put_text(json, "name", names[i]);
		json_put_boolean(json, "enabled", enabled[i]);
		json_close(json, "}");
	}
	json_close(json, "]");
	http_reply_json(request, 200);
}

static void route_rules(void *context, struct http_request *request)
{
	struct agent *agent = context;
	uint32_t pid = 0;
	if (http_reply_if_failed(request, optional_pid(agent, request, &pid)))
		return;
	const char *name = http_argument(request);
	if (rules_describe(http_begin_json(request, '{'), agent->rules, pid, name,
			   clock_now_ns()) ||
	    !*name)
		http_reply_json(request, 200);
	else
		http_reply_if_failed(request, not_found("rule", request));
}

static void route_operations(void *context, struct http_request *request)
{
	uint64_t pid = 0;
	if (http_reply_if_failed(request, request_read_pid(request, &pid)))
		return;
	struct operation_request like = { .pid = (uint32_t)pid,
					  .process_name = http_query(request, "name"),
					  .process_uid = http_query(request, "uid"),
					  .tags = http_query(request, "tags") };
	operations_describe(http_begin_json(request, '['), ((struct agent *)context)->operations,
			    &like);
	http_reply_json(request, 200);
}

static struct operation *find_operation(struct agent *agent, struct http_request *request)
{
	struct operation *operation = operations_find(agent->operations, http_argument(request));
	if (!operation)
		http_reply_if_failed(request, not_found("operation", request));
	return operation;
}

static void route_operation(void *context, struct http_request *request)
{
	struct operation *operation = find_operation(context, request);
	if (!operation)
		return;
	bool created = operation_describe(http_begin_json(request, '{'), operation);
	http_reply_json(request, created ? 201 : 200);
	operation_release(operation);
}

static void route_stop_operation(void *context, struct http_request *request)
{
	const char *stop = http_query(request, "stop") ?: "false";
	bool keep = strcasecmp(stop, "true") == 0;
	if (!keep && strcasecmp(stop, "false") != 0) {
		http_reply_if_failed(request, error_usage("stop must be true or false"));
		return;
	}
	struct operation *operation = find_operation(context, request);
	if (!operation)
		return;
	operation_stop(operation, !keep);
	reply_with_operation(request, keep ? 202 : 200, operation);
	operation_release(operation);
}

// Parsed, since the file may have been changed or cut by now.
static json_t *read_summary(struct agent *agent, const struct artifact *artifact)
{
	scoped_fd int fd = -1;
	error_free(artifacts_open_file(agent->artifacts, artifact->summary, &fd));
	scoped_file FILE *file = fd < 0 ? NULL : must(fdopen(take_fd(&fd), "r"));
	return file ? json_loadf(file, JSON_ALLOW_NUL, NULL) : NULL;
}

static void route_artifacts(void *context, struct http_request *request)
{
	struct agent *agent = context;
	struct artifact_list list = artifacts_list(agent->artifacts);
	struct json *json = http_begin_json(request, '[');
	array_for_each(artifact, &list) {
		scoped_json json_t *summary = read_summary(agent, artifact);
		json_open(json, NULL, '{');
		json_put_text(json, "name", artifact->name);
		json_put_number(json, "size", artifact->size);
		json_put_tree(json, "summary", summary);
		json_close(json, "}");
	}
	array_deinit(&list);
	http_reply_json(request, 200);
}

static void route_artifact(void *context, struct http_request *request)
{
	const char *name = http_argument(request);
	const char *format = http_query(request, "format");
	if (format && strcasecmp(format, "html") != 0)
		return http_reply_error(request, 400, error_new("the only format is html"));
	scoped_fd int fd = -1;
	if (http_reply_if_failed(
		    request, artifacts_open_file(((struct agent *)context)->artifacts, name, &fd)))
		return;
	if (format)
		return reply_with_page(context, request, name);
	bool is_summary = strcmp(strrchr(name, '.'), ".json") == 0;
	http_reply_file(request, is_summary ? "application/json" : "application/octet-stream",
			take_fd(&fd));
	http_add_header(request, "Content-Disposition", "attachment; filename=%s", name);
}

static void route_remove_artifact(void *context, struct http_request *request)
{
	const char *name = http_argument(request);
	if (http_reply_if_failed(request,
				 artifacts_remove(((struct agent *)context)->artifacts, name)))
		return;
	json_put_text(http_begin_json(request, '{'), "name", name);
	http_reply_json(request, 200);
}

static struct error *select_pauses(struct agent *agent, const struct http_request *request,
				   struct buffer *out)
{
	uint64_t pid = 0, longer_than_ns = 0;
	uint32_t found = 0;
	// A pid needs no live process: the last pauses of a dead one are of interest.
	TRY(request_read_pid(request, &pid));
	if (!pid)
		TRY(optional_pid(agent, request, &found));
	TRY(error_wrap(parse_duration(http_query(request, "longerThan") ?: "0", &longer_than_ns),
		       "longerThan"));
	statistics_append_episodes(agent->statistics, "pauses", found ?: (uint32_t)pid,
				   longer_than_ns, out);
	return NULL;
}

static void route_pauses(void *context, struct http_request *request)
{
	scoped_buffer struct buffer text = { 0 };
	if (!http_reply_if_failed(request, select_pauses(context, request, &text)))
		http_reply_text(request, "application/json", buffer_span(&text));
}

const struct http_route agent_routes[] = {
	{ "GET", "/healthz", route_health, NULL, HTTP_OPEN },
	{ "GET", "/livez", route_liveness, NULL, HTTP_OPEN },
	{ "GET", "/metrics", route_metrics, NULL, HTTP_OPEN },
	{ "GET", "/info", route_info, NULL, HTTP_GUARDED },
	{ "GET", "/processes", route_processes, NULL, HTTP_GUARDED },
	{ "GET", "/process", route_process, PROCESS, HTTP_GUARDED },
	{ "GET", "/trace", route_trace, CAPTURE "profile durationSeconds ", HTTP_GUARDED },
	{ "POST", "/trace", route_custom_trace, CAPTURE "durationSeconds ", HTTP_GUARDED },
	{ "GET", "/gcdump", route_gcdump, CAPTURE, HTTP_GUARDED },
	{ "GET", "/dump", route_dump, CAPTURE "type ", HTTP_GUARDED },
	{ "GET", "/livemetrics", route_livemetrics, CAPTURE "durationSeconds ", HTTP_GUARDED },
	{ "POST", "/livemetrics", route_custom_livemetrics, CAPTURE "durationSeconds ",
	  HTTP_GUARDED },
	{ "GET", "/snapshot", route_snapshot, " egressProvider tags ", HTTP_GUARDED },
	{ "POST", "/snapshot", route_store_snapshot, " tags ", HTTP_GUARDED },
	{ "GET", "/collectionrules", route_rules, PROCESS, HTTP_GUARDED },
	{ "GET", "/collectionrules/", route_rules, PROCESS, HTTP_GUARDED },
	{ "GET", "/operations", route_operations, PROCESS "tags ", HTTP_GUARDED },
	{ "GET", "/operations/", route_operation, NULL, HTTP_GUARDED },
	{ "DELETE", "/operations/", route_stop_operation, " stop ", HTTP_GUARDED },
	{ "GET", "/artifacts", route_artifacts, NULL, HTTP_GUARDED },
	{ "GET", "/artifacts/", route_artifact, " format ", HTTP_GUARDED },
	{ "DELETE", "/artifacts/", route_remove_artifact, NULL, HTTP_GUARDED },
	{ "GET", "/pauses", route_pauses, PROCESS "longerThan ", HTTP_GUARDED },
	{ "GET", "/debug/pprof/profile", route_cpu_profile, " seconds ", HTTP_GUARDED_FOR_URLS },
	{ "GET", "/debug/pprof/allocs", route_allocation_profile, " seconds ",
	  HTTP_GUARDED_FOR_URLS },
	{ "GET", "/debug/pprof/mutex", route_contention_profile, " seconds ",
	  HTTP_GUARDED_FOR_URLS },
	{ 0 },
};
