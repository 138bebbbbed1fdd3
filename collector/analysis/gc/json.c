// Pauses and summaries as the JSON of docs/gc.md.
#include "collector/base/json.h"
#include "collector/analysis/gc/pauses.h"

const char *pause_cause_name(enum pause_cause cause)
{
	static const char *const names[] = { "gc_work",	    "throttled", "run_queue", "straggler",
					     "page_faults", "blocked",	 "unknown" };
	return names[cause];
}

const char *pause_kind_name(enum pause_kind kind)
{
	static const char *const names[] = { "blocking", "foreground", "background_start",
					     "background_end", "not_gc" };
	return names[kind];
}

static const char *lane_state_name(enum lane_state state)
{
	static const char *const names[] = { "running", "ready", "throttled", "blocked",
					     "unknown" };
	return names[state];
}

static void put_pod(struct json *json, const struct pod *pod)
{
	if (!pod)
		return;
	json_open(json, "pod", '{');
	pod_put_json_names(json, pod);
	json_close(json, "}");
}

static void open_object(struct json *json, const char *key, const char *type,
			const struct pause_process *process)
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

static void put_causes(struct json *json, const uint64_t causes_ns[CAUSE_COUNT])
{
	json_open(json, "causes_ns", '{');
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		json_put_number(json, pause_cause_name(cause), causes_ns[cause]);
	json_close(json, "}");
}

static void put_culprit(struct json *json, const struct culprit *culprit)
{
	static const char *const kinds[] = { "cgroup", "process", "thread" };
	json_open(json, NULL, '{');
	json_put_text(json, "kind", kinds[culprit->kind]);
	json_put_text(json, "cause", pause_cause_name(culprit->cause));
	if (culprit->kind != CULPRIT_CGROUP)
		json_put_number(json, "pid", culprit->pid);
	json_put_text(json, "name", culprit->name);
	json_put_number(json, "ns", culprit->ns);
	put_pod(json, culprit->pod);
	if (culprit->kind == CULPRIT_CGROUP) {
		json_put_known(json, "quota_us", culprit->quota_us, culprit->quota_us);
		json_put_known(json, "period_us", culprit->period_us, culprit->period_us);
	} else if (culprit->kind == CULPRIT_THREAD) {
		json_put_number(json, "tid", culprit->tid);
		json_open(json, "stack", '[');
		array_for_each(frame, &culprit->stack)
			json_put_frame(json, frame->address, frame->module, frame->name);
		json_close(json, "]");
	}
	json_close(json, "}");
}

static void put_dynamic(struct json *json, const struct dynamic_event *event)
{
	json_open(json, NULL, '{');
	json_put_text(json, "name", event->name);
	json_put_number(json, "time_ns", event->time_ns);
	json_put_hex(json, "payload_hex", buffer_span(&event->payload));
	json_put_raw(json, "fields", event->fields_json ?: "{}");
	json_close(json, "}");
}

// Spans count from the pause's start, and so stay exact in JavaScript.
static void open_span(struct json *json, const struct pause *pause, uint64_t start_ns,
		      uint64_t end_ns)
{
	json_open(json, NULL, '{');
	json_put_number(json, "from_ns", start_ns - pause->start_ns);
	json_put_number(json, "to_ns", end_ns - pause->start_ns);
}

static void put_lane(struct json *json, const struct pause *pause, const struct pause_lane *lane)
{
	json_open(json, NULL, '{');
	json_put_number(json, "tid", lane->tid);
	json_put_text(json, "name", lane->name);
	json_put_boolean(json, "gc_thread", lane->gc_thread);
	json_open(json, "spans", '[');
	array_for_each(span, &lane->spans) {
		open_span(json, pause, span->start_ns, span->end_ns);
		json_put_text(json, "state", lane_state_name(span->state));
		json_put_known(json, "cpu", span->cpu != CPU_UNKNOWN, span->cpu);
		json_close(json, "}");
	}
	json_close(json, "]}");
}

static void put_picture(struct json *json, const struct pause *pause)
{
	json_open(json, "lanes", '[');
	array_for_each(lane, &pause->lanes)
		put_lane(json, pause, lane);
	json_close(json, "]");
	json_open(json, "cpus", '[');
	array_for_each(span, &pause->cpus) {
		open_span(json, pause, span->start_ns, span->end_ns);
		json_put_number(json, "cpu", span->cpu);
		json_put_number(json, "pid", span->pid);
		json_put_number(json, "tid", span->tid);
		json_put_text(json, "name", span->name);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_open(json, "critical_path", '[');
	array_for_each(span, &pause->critical_path) {
		open_span(json, pause, span->start_ns, span->end_ns);
		json_put_number(json, "tid", span->tid);
		json_put_text(json, "cause", pause_cause_name(span->cause));
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void put_collection(struct json *json, const struct pause *pause)
{
	json_put_known(json, "gc", pause->gc, pause->gc);
	json_put_known(json, "generation", pause->gc || pause->generation, pause->generation);
	json_put_text(json, "kind", pause_kind_name(pause->kind));
	json_put_text(json, "reason", pause->reason);
	if (pause->ephemeral_gc) {
		json_put_number(json, "ephemeral_gc", pause->ephemeral_gc);
		json_put_number(json, "ephemeral_generation", pause->ephemeral_generation);
	}
	json_put_known(json, "heap_before_bytes", pause->has_sizes && pause->heap_before,
		       pause->heap_before);
	json_put_known(json, "heap_after_bytes", pause->has_sizes, pause->heap_after);
	json_put_known(json, "promoted_bytes", pause->has_sizes, pause->promoted);
	json_put_known(json, "heap_count", pause->heap_count, pause->heap_count);
}

void pause_put_json(struct json *json, const char *key, const struct pause *pause)
{
	static const char *const paths[] = { "none", "single", "joins", "inferred" };
	open_object(json, key, "pause", pause->process);
	put_collection(json, pause);
	json_put_boolean(json, "incomplete", pause->incomplete);
	json_put_number(json, "start_ns", pause->start_ns);
	json_put_number(json, "offset_ns", pause->offset_ns);
	json_put_number(json, "duration_ns", pause->duration_ns);
	json_put_number(json, "suspend_ns", pause->suspend_ns);
	json_put_number(json, "restart_ns", pause->restart_ns);
	put_causes(json, pause->causes_ns);
	json_put_text(json, "verdict", pause_cause_name(pause->verdict));
	json_put_text(json, "sentence", pause->sentence);
	json_put_text(json, "path", paths[pause->path]);
	json_put_text(json, "scheduling", scheduling_names[pause->scheduling]);
	json_open(json, "culprits", '[');
	array_for_each(culprit, &pause->culprits)
		put_culprit(json, culprit);
	json_close(json, "]");
	json_open(json, "dynamic", '[');
	array_for_each(event, &pause->dynamic)
		put_dynamic(json, event);
	json_close(json, "]");
	if (pause->lanes.count)
		put_picture(json, pause);
	json_close(json, "}");
}

void pause_summary_put_json(struct json *json, const struct pause_summary *summary)
{
	open_object(json, NULL, "summary", summary->process);
	json_put_number(json, "pauses", summary->pauses);
	json_put_number(json, "gcs", summary->gcs);
	json_put_number(json, "incomplete", summary->incomplete);
	json_put_number(json, "unfinished", summary->unfinished);
	json_put_number(json, "other_suspensions", summary->other_suspensions);
	json_put_number(json, "observed_ns", summary->observed_ns);
	json_put_number(json, "total_ns", summary->total_ns);
	buffer_printf(json_put(json, "paused_share"), "%.6f", pause_summary_share(summary));
	json_put_number(json, "p50_ns", summary->p50_ns);
	json_put_number(json, "p99_ns", summary->p99_ns);
	json_put_boolean(json, "percentiles_rounded", summary->percentiles_rounded);
	json_put_number(json, "max_ns", summary->max_ns);
	put_causes(json, summary->causes_ns);
	json_put_known(json, "heap_count", summary->heap_count, summary->heap_count);
	json_open(json, "advice", '[');
	array_for_each(advice, &summary->advice)
		json_put_text(json, NULL, *advice);
	json_close(json, "]}");
}
