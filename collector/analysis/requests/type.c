// Requests and routes as the outputs, the metrics and the rules see them.
#include "collector/analysis/requests/requests.h"

static void put_json(struct json *json, const char *key, const struct episode *episode, bool lanes)
{
	const struct request_episode *request = request_episode_of(episode);
	episode_open_json(json, key, "request", episode->process);
	json_put_text(json, "method", episode->method);
	json_put_text(json, "path", request->path);
	json_put_text(json, "route", episode->route);
	json_put_known(json, "status", request->status, request->status);
	json_put_text(json, "trace_id", *request->trace_id ? request->trace_id : NULL);
	json_put_boolean(json, "failed", request->failed);
	json_put_boolean(json, "unfinished", request->where);
	if (request->where)
		json_put_text(json, "where", request->where);
	json_put_boolean(json, "incomplete", episode->incomplete);
	json_put_number(json, "start_ns", episode->start_ns);
	json_put_number(json, "offset_ns", episode->offset_ns);
	json_put_number(json, "duration_ns", episode->duration_ns);
	json_put_number(json, "before_start_ns", request->before_start_ns);
	json_put_number(json, "estimated_ns", request->estimated_ns);
	json_put_text(json, "verdict", causes[episode->verdict].name);
	json_put_text(json, "sentence", episode->sentence);
	episode_put_causes(json, "causes_ns", REQUEST_CAUSES, episode->causes_ns);
	episode_put_culprits(json, episode);
	if (lanes && episode->critical_path.count)
		episode_put_path(json, episode);
	json_close(json, "}");
}

const struct episode_type request_type = {
	.name = "requests",
	.noun = "request",
	.title = "Requests",
	.causes = REQUEST_CAUSES,
	.by_route = true,
	.metric = "braid_request",
	.length_help = "How long requests took, by route.",
	.causes_help = "Time in requests, by route and cause.",
	.conditions =
		(const struct episode_condition[]){ { "slow_request", BY_LENGTH, NULL }, { 0 } },
	.put_json = put_json,
};

void route_summary_put_json(struct json *json, const struct route_summary *summary)
{
	episode_open_json(json, NULL, "route", summary->process);
	json_put_text(json, "method", summary->method);
	json_put_text(json, "route", summary->route);
	json_put_number(json, "count", summary->all.count);
	json_put_number(json, "unfinished", summary->unfinished);
	json_put_number(json, "incomplete", summary->incomplete);
	json_put_known(json, "p50_ns", summary->all.count, summary->p50_ns);
	json_put_known(json, "p99_ns", summary->all.count, summary->p99_ns);
	json_put_known(json, "max_ns", summary->all.count, summary->max_ns);
	episode_put_causes(json, "causes_ns", REQUEST_CAUSES, summary->all.causes_ns);
	json_put_number(json, "typical_count", summary->typical.count);
	episode_put_causes(json, "typical_causes_ns", REQUEST_CAUSES, summary->typical.causes_ns);
	json_put_number(json, "slowest_count", summary->slowest.count);
	episode_put_causes(json, "slowest_causes_ns", REQUEST_CAUSES, summary->slowest.causes_ns);
	json_close(json, "}");
}
