// The routes that start an action. What it makes goes to a draft on disk first, and from there to
// the client, who thus cannot slow it down.
#include <fcntl.h>

#include "collector/agent/actions/actions.h"
#include "collector/agent/api/parameters.h"
#include "collector/agent/api/routes.h"
#include "collector/base/clock.h"

#define POLL_NS (100 * NS_PER_MS)
#define EGRESS_NAME "artifacts"

struct download {
	struct http_stream stream;
	struct operation *operation;
	bool as_it_grows;
	int fd;
};

// Waits until the state is beyond `state`. A client that leaves cancels its operation.
static enum operation_state attend(struct operation *operation, enum operation_state state,
				   const struct http_request *request)
{
	while (operation_wait(operation, state, clock_now_ns() + POLL_NS) <= state)
		if (http_client_gone(request))
			operation_stop(operation, true);
	return operation->state;
}

static ssize_t read_download(struct http_stream *stream, uint64_t offset, char *bytes, size_t size)
{
	struct download *download = CONTAINER_OF(stream, struct download, stream);
	struct operation *operation = download->operation;
	if (!download->as_it_grows)
		attend(operation, OPERATION_RUNNING, stream->request);
	for (;;) {
		enum operation_state state = operation->state;
		if (state > OPERATION_SUCCEEDED)
			return -1;
		if (download->fd < 0)
			download->fd = open(operation->draft, O_RDONLY | O_CLOEXEC);
		ssize_t got = pread(download->fd, bytes, size, (off_t)offset);
		if (got || state == OPERATION_SUCCEEDED)
			return got;
		if (http_client_gone(stream->request))
			return -1;
		operation_wait(operation, OPERATION_RUNNING, clock_now_ns() + POLL_NS);
	}
}

static void close_download(struct http_stream *stream)
{
	struct download *download = CONTAINER_OF(stream, struct download, stream);
	close_fd(&download->fd);
	operation_stop(download->operation, true);
	operation_release(download->operation);
	free(download);
}

static bool reply_if_failed(struct http_request *request, const struct operation *operation)
{
	enum operation_state state = operation->state;
	if (state == OPERATION_FAILED)
		http_reply_error(request, 500, error_new("%s", operation->problem));
	else if (state == OPERATION_CANCELLED)
		http_reply_error(request, 409, error_new("the operation was cancelled"));
	return state > OPERATION_SUCCEEDED;
}

// A trace or counters get their headers early, since Location says how to stop the operation.
static void send_result(struct http_request *request, struct operation *operation,
			enum action_kind kind, uint32_t pid)
{
	bool lasts = kind == ACTION_TRACE || kind == ACTION_COUNTERS;
	attend(operation, lasts ? OPERATION_STARTING : OPERATION_RUNNING, request);
	if (reply_if_failed(request, operation))
		return;
	struct download *download = must_make(
		struct download, .stream = { .read = read_download, .close = close_download },
		.operation = operation_retain(operation), .as_it_grows = kind == ACTION_COUNTERS,
		.fd = -1);
	http_reply_stream(request,
			  download->as_it_grows ? "application/json-seq"
						: "application/octet-stream",
			  &download->stream);
	http_add_header(request, "Content-Disposition", "attachment; filename=%s%s%.0u%s",
			action_name(kind), pid ? "_" : "", pid, file_actions[kind].ending);
}

static struct error *complete(struct agent *agent, const struct http_request *request,
			      struct action *action, struct subject *subject)
{
	const char *egress = http_query(request, "egressProvider");
	if (egress && strcmp(egress, EGRESS_NAME) != 0)
		return error_usage("the only egressProvider is '" EGRESS_NAME "'");
	if (action->kind == ACTION_TRACE || action->kind == ACTION_COUNTERS)
		TRY(api_duration(http_query(request, "durationSeconds") ?: "30", action));
	return action->kind == ACTION_SNAPSHOT ? NULL
					       : request_find_process(agent, request, subject);
}

// Returns a reference, or replies and returns NULL.
static struct operation *begin(struct agent *agent, struct http_request *request,
			       struct action *action, bool stored, uint32_t *pid)
{
	scoped(subject_deinit) struct subject subject = { 0 };
	if (http_reply_if_failed(request, complete(agent, request, action, &subject)))
		return NULL;
	*pid = subject.pid;
	struct operation *operation = jobs_start_request(agent->jobs, action, &subject,
							 http_query(request, "tags"), stored);
	if (!operation)
		http_reply_error(request, 429,
				 error_new("too many operations are under way; see /operations"));
	return operation;
}

// `err` is the result of filling in the action from the request.
static void capture(struct agent *agent, struct http_request *request, struct action *action,
		    struct error *err)
{
	enum action_kind kind = action->kind;
	bool stored = http_query(request, "egressProvider");
	uint32_t pid = 0;
	struct operation *operation = http_reply_if_failed(request, err)
					      ? NULL
					      : begin(agent, request, action, stored, &pid);
	action_deinit(action);
	if (!operation)
		return;
	if (stored)
		reply_with_operation(request, 202, operation);
	else
		send_result(request, operation, kind, pid);
	http_add_location(request, "/operations/", operation->id);
	operation_release(operation);
}

void route_trace(void *agent, struct http_request *request)
{
	struct action action = action_with_defaults(ACTION_TRACE);
	capture(agent, request, &action,
		api_trace_presets(http_query(request, "profile") ?: "Cpu,Http,Metrics", &action));
}

void route_custom_trace(void *agent, struct http_request *request)
{
	struct action action = action_with_defaults(ACTION_TRACE);
	capture(agent, request, &action, api_trace_body(http_body(request), &action));
}

void route_gcdump(void *agent, struct http_request *request)
{
	struct action action = action_with_defaults(ACTION_GCDUMP);
	capture(agent, request, &action, NULL);
}

void route_dump(void *agent, struct http_request *request)
{
	struct agent_config *latest = rules_config(((struct agent *)agent)->rules);
	bool allowed = latest->allow_memory_dumps;
	config_release(latest);
	if (!allowed) {
		http_reply_error(
			request, 403,
			error_new("memory dumps are off until allow_memory_dumps is true"));
		return;
	}
	struct action action = action_with_defaults(ACTION_COREDUMP);
	capture(agent, request, &action,
		api_dump_type(http_query(request, "type") ?: "WithHeap", &action));
}

void route_livemetrics(void *agent, struct http_request *request)
{
	struct action action = action_with_defaults(ACTION_COUNTERS);
	capture(agent, request, &action, api_default_counters(&action));
}

void route_custom_livemetrics(void *agent, struct http_request *request)
{
	struct action action = action_with_defaults(ACTION_COUNTERS);
	capture(agent, request, &action, api_counters_body(http_body(request), &action));
}

void route_snapshot(void *agent, struct http_request *request)
{
	struct action action = action_with_defaults(ACTION_SNAPSHOT);
	capture(agent, request, &action, NULL);
}

void route_store_snapshot(void *agent, struct http_request *request)
{
	struct action action = action_with_defaults(ACTION_SNAPSHOT);
	uint32_t pid;
	struct operation *operation = begin(agent, request, &action, true, &pid);
	if (!operation)
		return;
	operation_wait(operation, OPERATION_RUNNING, UINT64_MAX);
	if (!reply_if_failed(request, operation)) {
		reply_with_operation(request, 201, operation);
		http_add_location(request, "/artifacts/", operation->artifact.name);
	}
	operation_release(operation);
}
