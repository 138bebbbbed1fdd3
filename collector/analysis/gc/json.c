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

// An object with a member for each name, or null.
static void put_named(struct json *json, const char *key, bool known, const char *const *names,
		      const uint64_t *values)
{
	if (!known)
		return json_put_raw(json, key, NULL);
	json_open(json, key, '{');
	for (size_t i = 0; names[i]; i++)
		json_put_number(json, names[i], values[i]);
	json_close(json, "}");
}

static void put_phases(struct json *json, bool known, const uint64_t *phases_ns, unsigned untimed)
{
	if (!known)
		return json_put_raw(json, "phases_ns", NULL);
	json_open(json, "phases_ns", '{');
	for (int phase = 0; phase < PHASE_COUNT; phase++)
		json_put_known(json, phase_names[phase], !(untimed & BIT(phase)), phases_ns[phase]);
	json_close(json, "}");
}

static void put_waits(struct json *json, bool known, const struct allocation_waits *waits)
{
	put_named(json, "allocation_waits", known,
		  (const char *[]){ "count", "total_ns", "max_ns", NULL },
		  (uint64_t[]){ waits->count, waits->total_ns, waits->max_ns });
}

static void put_reasons(struct json *json, const struct collection *gc)
{
	if (!gc->has_reasons || !gc->has_heaps)
		return json_put_raw(json, "condemned_reasons", NULL);
	json_open(json, "condemned_reasons", '[');
	for (unsigned i = 0; i < FOR_COUNT; i++)
		if (gc->condemned & CONDEMNED(i) && condemned_names[i])
			json_put_text(json, NULL, condemned_names[i]);
	json_close(json, "]");
}

static void put_work(struct json *json, const struct pause *pause)
{
	const struct collection *gc = &pause->collection;
	put_phases(json, gc->has_phases, gc->phases_ns, gc->untimed);
	put_named(json, "promoted_by_root_bytes", gc->has_roots, root_names, gc->root_bytes);
	json_put_known(json, "busiest_heap_promoted_bytes", gc->has_roots, gc->busiest_heap_bytes);
	put_reasons(json, gc);
	json_put_raw(json, "compacted", !gc->has_heaps ? NULL : gc->compacted ? "true" : "false");
	json_put_text(json, "compact_reason",
		      gc->compacted ? compact_names[gc->compact_reason] : NULL);
	json_put_known(json, "fragmentation_bytes", gc->has_heaps, gc->fragmentation_bytes);
	json_put_known(json, "pinned_bytes", gc->has_heaps, gc->pinned_bytes);
	json_put_known(json, "pinned_objects", pause->has_sizes, gc->pinned_objects);
	json_put_known(json, "handles", pause->has_sizes, gc->handles);
	if (pause->waits.count)
		put_waits(json, true, &pause->waits);
	if (!pause->trigger)
		return json_put_raw(json, "trigger_stack", NULL);
	json_for_each(json, "trigger_stack", frame, &pause->trigger->thread.stack)
		json_put_frame(json, frame->address, frame->module, frame->name);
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
	episode_put_causes(json, "causes_ns", PAUSE_CAUSES, episode->causes_ns);
	json_put_text(json, "verdict", causes[episode->verdict].name);
	json_put_text(json, "sentence", episode->sentence);
	json_put_text(json, "path", paths[pause->path]);
	json_put_text(json, "scheduling", scheduling_names[episode->scheduling]);
	put_work(json, pause);
	episode_put_culprits(json, episode);
	json_for_each(json, "dynamic", event, &pause->dynamic)
		put_dynamic(json, event);
	if (lanes)
		episode_put_lanes(json, episode, "gc_thread");
	json_close(json, "}");
}

static void put_settings(struct json *json, const struct runtime_settings *settings)
{
	json_open(json, "settings", '{');
	json_put_known(json, "server_threads", settings->cpus, settings->server_threads);
	json_put_known(json, "pinned_threads", settings->cpus, settings->pinned_threads);
	json_put_known(json, "heap_limit_bytes", settings->heap_limit_origin, settings->heap_limit);
	json_put_known(json, "memory_limit_bytes", settings->cpus, settings->memory_limit);
	json_put_known(json, "cgroup_version", settings->cgroup_version, settings->cgroup_version);
	json_close(json, "}");
}

void pause_summary_put_json(struct json *json, const struct pause_summary *summary)
{
	const struct heap_changes *changes = &summary->heap_changes;
	bool known = summary->recorded;
	episode_open_json(json, NULL, "summary", summary->process);
	json_put_boolean(json, "recorded", known);
	json_put_known(json, "pauses", known, summary->pauses);
	json_put_known(json, "gcs", known, summary->gcs);
	json_put_number(json, "incomplete", summary->incomplete);
	json_put_number(json, "unfinished", summary->unfinished);
	json_put_known(json, "other_suspensions", known, summary->other_suspensions);
	json_put_number(json, "observed_ns", known ? summary->observed_ns : 0);
	json_put_known(json, "total_ns", known, summary->total_ns);
	json_put_raw(json, "paused_share",
		     known ? text_format("%.6f", pause_summary_share(summary)).text : NULL);
	json_put_known(json, "p50_ns", known, summary->p50_ns);
	json_put_known(json, "p99_ns", known, summary->p99_ns);
	json_put_boolean(json, "percentiles_rounded", summary->percentiles_rounded);
	json_put_known(json, "max_ns", known, summary->max_ns);
	episode_put_causes(json, "causes_ns", PAUSE_CAUSES, summary->causes_ns);
	put_phases(json, summary->has_phases, summary->phases_ns, summary->untimed);
	json_put_known(json, "heap_count", summary->heap_count, summary->heap_count);
	put_waits(json, known && summary->waits_recorded, &summary->waits);
	put_named(
		json, "heap_count_changes", summary->heap_count,
		(const char *[]){ "count", "total_ns", "fewest", "most", NULL },
		(uint64_t[]){ changes->count, changes->total_ns, changes->fewest, changes->most });
	put_settings(json, summary->settings);
	json_for_each(json, "advice", advice, &summary->advice)
		json_put_text(json, NULL, *advice);
	json_close(json, "}");
}
