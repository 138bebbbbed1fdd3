// Pauses and summaries as the JSON of docs/gc.md.
#include "collector/base/json.h"
#include "collector/analysis/gc/pauses.h"
#include "collector/base/text.h"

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

static void put_known(struct buffer *out, const char *key, bool known, uint64_t number)
{
	if (known)
		json_put_number(out, key, number);
	else
		json_put_text(out, key, NULL);
}

static void put_pod(struct buffer *out, const struct pod *pod)
{
	if (!pod)
		return;
	json_open_member(out, "pod", '{');
	pod_put_json_names(out, pod);
	buffer_u8(out, '}');
}

static void open_object(struct buffer *out, const char *type, const struct pause_process *process)
{
	buffer_u8(out, '{');
	json_put_text(out, "type", type);
	json_put_number(out, "pid", process->pid);
	json_put_text(out, "name", process->name);
	if (*process->host)
		json_put_text(out, "host", process->host);
	if (*process->container_id)
		json_put_text(out, "container_id", process->container_id);
	put_pod(out, process->pod);
}

static void put_causes(struct buffer *out, const uint64_t causes_ns[CAUSE_COUNT])
{
	json_open_member(out, "causes_ns", '{');
	for (int cause = 0; cause < CAUSE_COUNT; cause++)
		json_put_number(out, pause_cause_name(cause), causes_ns[cause]);
	buffer_u8(out, '}');
}

static void put_culprit(struct buffer *out, const struct culprit *culprit)
{
	static const char *const kinds[] = { "cgroup", "process", "thread" };
	json_open_element(out);
	json_put_text(out, "kind", kinds[culprit->kind]);
	json_put_text(out, "cause", pause_cause_name(culprit->cause));
	if (culprit->kind != CULPRIT_CGROUP)
		json_put_number(out, "pid", culprit->pid);
	json_put_text(out, "name", culprit->name);
	json_put_number(out, "ns", culprit->ns);
	put_pod(out, culprit->pod);
	if (culprit->kind == CULPRIT_CGROUP) {
		put_known(out, "quota_us", culprit->quota_us, culprit->quota_us);
		put_known(out, "period_us", culprit->period_us, culprit->period_us);
	} else if (culprit->kind == CULPRIT_THREAD) {
		json_put_number(out, "tid", culprit->tid);
		json_open_member(out, "stack", '[');
		array_for_each(frame, &culprit->stack)
			json_put_frame(out, frame->address, frame->module, frame->name);
		buffer_u8(out, ']');
	}
	buffer_u8(out, '}');
}

static void put_dynamic(struct buffer *out, const struct dynamic_event *event)
{
	json_open_element(out);
	json_put_text(out, "name", event->name);
	json_put_number(out, "time_ns", event->time_ns);
	json_put_hex(out, "payload_hex", buffer_span(&event->payload));
	json_put_key(out, "fields");
	buffer_puts(out, event->fields_json ?: "{}");
	buffer_u8(out, '}');
}

// Spans count from the pause's start, and so stay exact in JavaScript.
static void open_span(struct buffer *out, const struct pause *pause, uint64_t start_ns,
		      uint64_t end_ns)
{
	json_open_element(out);
	json_put_number(out, "from_ns", start_ns - pause->start_ns);
	json_put_number(out, "to_ns", end_ns - pause->start_ns);
}

static void put_lane(struct buffer *out, const struct pause *pause, const struct pause_lane *lane)
{
	json_open_element(out);
	json_put_number(out, "tid", lane->tid);
	json_put_text(out, "name", lane->name);
	json_put_boolean(out, "gc_thread", lane->gc_thread);
	json_open_member(out, "spans", '[');
	array_for_each(span, &lane->spans) {
		open_span(out, pause, span->start_ns, span->end_ns);
		json_put_text(out, "state", lane_state_name(span->state));
		put_known(out, "cpu", span->cpu != CPU_UNKNOWN, span->cpu);
		buffer_u8(out, '}');
	}
	buffer_puts(out, "]}");
}

static void put_picture(struct buffer *out, const struct pause *pause)
{
	json_open_member(out, "lanes", '[');
	array_for_each(lane, &pause->lanes)
		put_lane(out, pause, lane);
	buffer_u8(out, ']');
	json_open_member(out, "cpus", '[');
	array_for_each(span, &pause->cpus) {
		open_span(out, pause, span->start_ns, span->end_ns);
		json_put_number(out, "cpu", span->cpu);
		json_put_number(out, "pid", span->pid);
		json_put_number(out, "tid", span->tid);
		json_put_text(out, "name", span->name);
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
	json_open_member(out, "critical_path", '[');
	array_for_each(span, &pause->critical_path) {
		open_span(out, pause, span->start_ns, span->end_ns);
		json_put_number(out, "tid", span->tid);
		json_put_text(out, "cause", pause_cause_name(span->cause));
		buffer_u8(out, '}');
	}
	buffer_u8(out, ']');
}

static void put_collection(struct buffer *out, const struct pause *pause)
{
	put_known(out, "gc", pause->gc, pause->gc);
	put_known(out, "generation", pause->gc || pause->generation, pause->generation);
	json_put_text(out, "kind", pause_kind_name(pause->kind));
	json_put_text(out, "reason", pause->reason);
	if (pause->ephemeral_gc) {
		json_put_number(out, "ephemeral_gc", pause->ephemeral_gc);
		json_put_number(out, "ephemeral_generation", pause->ephemeral_generation);
	}
	put_known(out, "heap_before_bytes", pause->has_sizes && pause->heap_before,
		  pause->heap_before);
	put_known(out, "heap_after_bytes", pause->has_sizes, pause->heap_after);
	put_known(out, "promoted_bytes", pause->has_sizes, pause->promoted);
	put_known(out, "heap_count", pause->heap_count, pause->heap_count);
}

void pause_append_json(struct buffer *out, const struct pause *pause)
{
	static const char *const paths[] = { "none", "single", "joins", "inferred" };
	static const char *const details[] = { "none", "switches", "full" };
	open_object(out, "pause", pause->process);
	put_collection(out, pause);
	json_put_boolean(out, "incomplete", pause->incomplete);
	json_put_number(out, "start_ns", pause->start_ns);
	json_put_number(out, "offset_ns", pause->offset_ns);
	json_put_number(out, "duration_ns", pause->duration_ns);
	json_put_number(out, "suspend_ns", pause->suspend_ns);
	json_put_number(out, "restart_ns", pause->restart_ns);
	put_causes(out, pause->causes_ns);
	json_put_text(out, "verdict", pause_cause_name(pause->verdict));
	json_put_text(out, "sentence", pause->sentence);
	json_put_text(out, "path", paths[pause->path]);
	json_put_text(out, "scheduling", details[pause->scheduling]);
	json_open_member(out, "culprits", '[');
	array_for_each(culprit, &pause->culprits)
		put_culprit(out, culprit);
	buffer_u8(out, ']');
	json_open_member(out, "dynamic", '[');
	array_for_each(event, &pause->dynamic)
		put_dynamic(out, event);
	buffer_u8(out, ']');
	if (pause->lanes.count)
		put_picture(out, pause);
	buffer_u8(out, '}');
}

void pause_summary_append_json(struct buffer *out, const struct pause_summary *summary)
{
	open_object(out, "summary", summary->process);
	json_put_number(out, "pauses", summary->pauses);
	json_put_number(out, "gcs", summary->gcs);
	json_put_number(out, "incomplete", summary->incomplete);
	json_put_number(out, "unfinished", summary->unfinished);
	json_put_number(out, "other_suspensions", summary->other_suspensions);
	json_put_number(out, "observed_ns", summary->observed_ns);
	json_put_number(out, "total_ns", summary->total_ns);
	json_put_key(out, "paused_share");
	buffer_printf(out, "%.6f", pause_summary_share(summary));
	json_put_number(out, "p50_ns", summary->p50_ns);
	json_put_number(out, "p99_ns", summary->p99_ns);
	json_put_boolean(out, "percentiles_rounded", summary->percentiles_rounded);
	json_put_number(out, "max_ns", summary->max_ns);
	put_causes(out, summary->causes_ns);
	put_known(out, "heap_count", summary->heap_count, summary->heap_count);
	json_open_member(out, "advice", '[');
	array_for_each(advice, &summary->advice) {
		buffer_puts(out, advice == summary->advice.items ? "" : ", ");
		text_append_json(out, span_of(*advice));
	}
	buffer_puts(out, "]}");
}
