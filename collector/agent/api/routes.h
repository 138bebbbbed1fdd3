// The HTTP API, which docs/openapi.yaml describes. The context of each route is the agent.
#pragma once

#include "collector/agent/actions/jobs.h"

extern const struct http_route agent_routes[];

// What follows is shared by the files that hold the routes.
typedef void route_handler(void *agent, struct http_request *request);

route_handler route_processes, route_process;
route_handler route_trace, route_custom_trace, route_gcdump, route_dump, route_livemetrics,
	route_custom_livemetrics, route_snapshot, route_store_snapshot;
route_handler route_metrics, route_health, route_liveness;
route_handler route_cpu_profile, route_allocation_profile, route_contention_profile;

// Of an artifact that exists.
void reply_with_page(struct agent *agent, struct http_request *request, const char *name);
char *newest_runtime_version(struct agent *agent); // Of the recorded processes; or NULL.

bool request_names_process(const struct http_request *request);
// Leaves *pid as it is if the request has none.
struct error *request_read_pid(const struct http_request *request, uint64_t *pid);
// The one process that `pid`, `uid` and `name` select, or with none of them the only one there is.
struct error *request_find_process(struct agent *agent, const struct http_request *request,
				   struct subject *subject);

static inline void reply_with_operation(struct http_request *request, unsigned status,
					struct operation *operation)
{
	operation_describe(http_begin_json(request, '{'), operation);
	http_reply_json(request, status);
}
