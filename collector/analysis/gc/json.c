// Pauses and summaries as the JSON of docs/gc.md.
#include "collector/base/json.h"
#include "collector/analysis/gc/internal.h"

static void put_dynamic(struct json *json, const struct dynamic_event *event)
{
	json_open(json, NULL, '{');
	json_put_text(json, "name", event->name);
	json_put_number(json, "time_ns", event->time_ns);
	json_put_hex(json, "payload_hex", buffer_span(&event->payload));
	json_put_raw(json, "fields", event->fields_json ?: "{}");
	json_close(json, "}");
}

static void put_collection(struct json *json, const struct pause *pause)
{
	json_put_known(json, "gc", pause->gc, pause->gc);
	json_put_known(json, "generation", pause->gc || pause->generation, pause->generation);
	json_put_text(json, "kind", pause->episode.kind);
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

void pause_put_json(struct json *json, const char *key, const struct episode *episode, bool lanes)
{
	const struct pause *pause = pause_of(episode);
	static const char *const paths[] = { "none", "single", "joins", "inferred" };
	episode_open_json(json, key, "pause", episode->process);
	put_collection(json, pause);
	json_put_boolean(json, "incomplete", episode->incomplete);
	json_put_number(json, "start_ns", episode->start_ns);
	json_put_number(json, "offset_ns", episode->offset_ns);
	json_put_number(json, "duration_ns", episode->duration_ns);
	json_put_number(json, "suspend_ns", pause->suspend_ns);
	json_put_number(json, "restart_ns", pause->restart_ns);
	episode_put_causes(json, PAUSE_CAUSES, episode->causes_ns);
	json_put_text(json, "verdict", causes[episode->verdict].name);
	json_put_text(json, "sentence", episode->sentence);
	json_put_text(json, "path", paths[pause->path]);
	json_put_text(json, "scheduling", scheduling_names[episode->scheduling]);
	episode_put_culprits(json, episode);
	json_for_each(json, "dynamic", event, &pause->dynamic)
		put_dynamic(json, event);
	if (lanes)
		episode_put_lanes(json, episode, "gc_thread");
	json_close(json, "}");
}

void pause_summary_put_json(struct json *json, const struct pause_summary *summary)
{
	episode_open_json(json, NULL, "summary", summary->process);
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
	episode_put_causes(json, PAUSE_CAUSES, summary->causes_ns);
	json_put_known(json, "heap_count", summary->heap_count, summary->heap_count);
	json_for_each(json, "advice", advice, &summary->advice)
		json_put_text(json, NULL, *advice);
	json_close(json, "}");
}
