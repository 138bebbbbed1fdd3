// What the JSON of all episodes has in common.
#include "collector/analysis/episode.h"

static const char *const state_names[] = { "running", "ready", "throttled", "blocked", "unknown" };

static void put_pod(struct json *json, const struct pod *pod)
{
	if (!pod)
		return;
	json_open(json, "pod", '{');
	pod_put_json_names(json, pod);
	json_close(json, "}");
}

void episode_open_json(struct json *json, const char *key, const char *type,
		       const struct episode_process *process)
{
	json_open(json, key, '{');
	json_put_text(json, "type", type);
	json_put_number(json, "pid", process->pid);
	json_put_text(json, "name", process->name);
	if (*process->host)
		json_put_text(json, "host", process->host);
	if (*process->container_id)
		json_put_text(json, "container_id", process->container_id);
	put_pod(json, process->pod);
}

void episode_put_causes(struct json *json, const char *key, uint32_t set,
			const uint64_t causes_ns[CAUSE_COUNT])
{
	json_open(json, key, '{');
	for_each_cause(cause, set)
		json_put_number(json, causes[cause].name, causes_ns[cause]);
	json_close(json, "}");
}

static void put_culprit(struct json *json, const struct culprit *culprit)
{
	static const char *const kinds[] = { "cgroup", "process", "thread",
					     "method", "call",	  "pause" };
	json_put_text(json, "kind", kinds[culprit->kind]);
	json_put_text(json, "cause", causes[culprit->cause].name);
	if (culprit->kind == CULPRIT_PROCESS || culprit->kind == CULPRIT_THREAD)
		json_put_number(json, "pid", culprit->pid);
	json_put_text(json, "name", culprit->name);
	if (culprit->title)
		json_put_text(json, "title", culprit->title);
	if (culprit->doing)
		json_put_text(json, "doing", culprit->doing);
	json_put_number(json, "ns", culprit->ns);
	put_pod(json, culprit->pod);
	if (culprit->kind == CULPRIT_CGROUP) {
		json_put_known(json, "quota_us", culprit->quota_us, culprit->quota_us);
		json_put_known(json, "period_us", culprit->period_us, culprit->period_us);
	} else if (culprit->kind == CULPRIT_PAUSE) {
		json_put_number(json, "start_ns", culprit->start_ns);
	} else if (culprit->kind == CULPRIT_CALL) {
		json_put_number(json, "count", culprit->count);
		json_open(json, "phases_ns", '{');
		for (int phase = 0; phase < CALL_PHASE_COUNT; phase++)
			json_put_number(json, call_phase_names[phase], culprit->phases_ns[phase]);
		json_close(json, "}");
	} else if (culprit->kind != CULPRIT_PROCESS) {
		if (culprit->kind == CULPRIT_THREAD)
			json_put_number(json, "tid", culprit->tid);
		json_for_each(json, "stack", frame, &culprit->stack)
			json_put_frame(json, frame->address, frame->module, frame->name);
	}
}

void episode_put_culprits(struct json *json, const struct episode *episode)
{
	json_for_each_object(json, "culprits", culprit, &episode->culprits)
		put_culprit(json, culprit);
}

// Spans count from the episode's start, and so stay exact in JavaScript.
static void put_span(struct json *json, const struct episode *episode, uint64_t start_ns,
		     uint64_t end_ns)
{
	json_put_number(json, "from_ns", start_ns - episode->start_ns);
	json_put_number(json, "to_ns", end_ns - episode->start_ns);
}

void episode_put_lanes(struct json *json, const struct episode *episode, const char *leading_key)
{
	if (!episode->lanes.count)
		return;
	json_for_each_object(json, "lanes", lane, &episode->lanes) {
		json_put_number(json, "tid", lane->tid);
		json_put_text(json, "name", lane->name);
		json_put_boolean(json, leading_key, lane->leading);
		json_for_each_object(json, "spans", span, &lane->spans) {
			put_span(json, episode, span->start_ns, span->end_ns);
			json_put_text(json, "state", state_names[span->state]);
			json_put_known(json, "cpu", span->cpu != CPU_UNKNOWN, span->cpu);
		}
	}
	json_for_each_object(json, "cpus", span, &episode->cpus) {
		put_span(json, episode, span->start_ns, span->end_ns);
		json_put_number(json, "cpu", span->cpu);
		json_put_number(json, "pid", span->pid);
		json_put_number(json, "tid", span->tid);
		json_put_text(json, "name", span->name);
	}
	episode_put_path(json, episode);
}

void episode_put_path(struct json *json, const struct episode *episode)
{
	json_for_each_object(json, "critical_path", span, &episode->critical_path) {
		put_span(json, episode, span->start_ns, span->end_ns);
		json_put_number(json, "tid", span->tid);
		json_put_text(json, "cause", causes[span->cause].name);
	}
}
