#include "collector/output/gc_sink.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/output/analysis_sink.h"
#include "collector/output/text/episode_text.h"

struct gc_sink {
	struct analysis_sink base;
	struct gc_sink_options options;
	struct trace *trace;
	struct pauses_options own;
	uint64_t printed, unexplained, summaries;
	uint32_t sessionless_pid; // Of a runtime that was found, and has no session.
};

static void append_dynamic(struct buffer *out, const struct dynamic_event *event)
{
	buffer_puts(out, EPISODE_INDENT);
	text_append_printable(out, span_of(event->name));
	buffer_u8(out, ' ');
	if (event->fields_json)
		buffer_puts(out, event->fields_json);
	else
		append_hex(out, buffer_span(&event->payload));
	buffer_u8(out, '\n');
}

static void append_phases(struct buffer *out, const char *indent, const uint64_t *phases_ns,
			  unsigned untimed)
{
	buffer_printf(out, "%sphases:", indent);
	for (int phase = 0; phase < PHASE_COUNT; phase++)
		if (phases_ns[phase] || !phase || untimed & BIT(phase))
			buffer_printf(out, "%s %s %s", phase ? "," : "", phase_names[phase],
				      untimed & BIT(phase) ? "unknown"
							   : text_duration(phases_ns[phase]).text);
	buffer_u8(out, '\n');
}

static void append_roots(struct buffer *out, const struct pause *pause)
{
	const struct collection *gc = &pause->collection;
	buffer_printf(out, EPISODE_INDENT "marked %s", text_size(gc->marked_bytes).text);
	for (int root = 0; root < ROOT_COUNT; root++)
		if (gc->root_bytes[root])
			buffer_printf(out, ", %s %s", root_names[root],
				      text_size(gc->root_bytes[root]).text);
	if (pause->heap_count > 1)
		buffer_printf(out, "; %u%% on the busiest of %u heaps",
			      percent_of(gc->busiest_heap_bytes, gc->marked_bytes),
			      pause->heap_count);
	buffer_u8(out, '\n');
}

static void append_work(struct buffer *out, const struct pause *pause)
{
	const struct collection *gc = &pause->collection;
	if (gc->has_phases)
		append_phases(out, EPISODE_INDENT, gc->phases_ns, gc->untimed);
	if (gc->has_roots)
		append_roots(out, pause);
	if (gc->has_reasons && gc->condemned) {
		buffer_puts(out, EPISODE_INDENT "condemned for:");
		for (unsigned i = 0; i < FOR_COUNT; i++)
			if (gc->condemned & CONDEMNED(i) && condemned_names[i])
				buffer_printf(out, " %s", condemned_names[i]);
		buffer_u8(out, '\n');
	}
	if (gc->compacted && gc->compact_reason)
		buffer_printf(out, EPISODE_INDENT "compacted for: %s\n",
			      compact_names[gc->compact_reason]);
	if (gc->has_heaps && pause->has_sizes)
		buffer_printf(out, EPISODE_INDENT "%s (%s), %s, %s of fragmentation\n",
			      text_counted(gc->pinned_objects, "pinned object").text,
			      text_size(gc->pinned_bytes).text,
			      text_counted(gc->handles, "handle").text,
			      text_size(gc->fragmentation_bytes).text);
	if (pause->trigger) {
		buffer_puts(out, EPISODE_INDENT "caused by the thread\n");
		episode_append_stack(out, &pause->trigger->thread);
	}
}

static void append_row(struct buffer *out, const struct pause *pause)
{
	char gc[16] = "-", generation[16] = "-", heap[64] = "";
	if (pause->gc) {
		snprintf(gc, sizeof(gc), "%u", pause->gc);
		snprintf(generation, sizeof(generation), "%u", pause->generation);
	}
	if (pause->has_sizes)
		snprintf(heap, sizeof(heap), "%.16s -> %.16s",
			 pause->heap_before ? text_size(pause->heap_before).text : "?",
			 text_size(pause->heap_after).text);
	buffer_printf(out, "%9.3f %7u %6s %3s %-16s %-18s %-20s ",
		      (double)pause->episode.offset_ns / NS_PER_S, pause->episode.process->pid, gc,
		      generation, pause->episode.kind, pause->reason, heap);
	text_append_printable(out, span_of(pause->episode.sentence));
	buffer_u8(out, '\n');
}

static void append_pause(struct gc_sink *gc, const struct pause *pause)
{
	if (!gc->printed)
		buffer_printf(&gc->base.out, "%9s %7s %6s %3s %-16s %-18s %-20s %s\n", "TIME (s)",
			      "PID", "GC", "GEN", "KIND", "REASON", "HEAP", "PAUSE");
	append_row(&gc->base.out, pause);
	if (gc->options.details)
		episode_append_details(&gc->base.out, &pause->episode);
	else if (pause->episode.verdict == CAUSE_STRAGGLER && pause->episode.culprits.count)
		episode_append_stack(&gc->base.out, pause->episode.culprits.items);
	if (gc->options.details)
		append_work(&gc->base.out, pause);
	if (gc->options.details || gc->options.dynamic)
		array_for_each(event, &pause->dynamic)
			append_dynamic(&gc->base.out, event);
}

static void on_pause(void *context, const struct episode *episode)
{
	struct gc_sink *gc = context;
	if (!ids_allow(&gc->options.pids, episode->process->pid) ||
	    episode->duration_ns < gc->options.longer_than_ns)
		return;
	if (gc->options.json)
		pause_type.put_json(&(struct json){ .out = &gc->base.out }, NULL, episode, true);
	else
		append_pause(gc, pause_of(episode));
	gc->unexplained += episode->scheduling == SCHEDULING_NONE;
	if (++gc->printed == gc->options.count) {
		gc->base.sink.done = true;
		pauses_cut(analyses_only_state(gc->base.analysis), episode);
	}
	analysis_sink_print(&gc->base);
}

static void append_summary(struct buffer *out, const struct pause_summary *summary)
{
	episode_append_process(out, summary->process);
	if (!summary->recorded)
		return buffer_puts(out, ": not recorded; the trace has no GC events of it\n");
	buffer_printf(out, ": %s, %s in %s", text_counted(summary->gcs, "GC").text,
		      text_counted(summary->pauses, "pause").text,
		      text_duration(summary->observed_ns).text);
	if (summary->other_suspensions)
		buffer_printf(out, "; %s not for a GC",
			      text_counted(summary->other_suspensions, "suspension").text);
	if (summary->unfinished)
		buffer_printf(out, "; %s whose end is missing",
			      text_counted(summary->unfinished, "suspension").text);
	buffer_u8(out, '\n');
	if (!summary->pauses)
		return;
	buffer_printf(out, "  paused %s (%.1f%%); p50 %s, p99 %s, worst %s; %s\n  ",
		      text_duration(summary->total_ns).text, 100 * pause_summary_share(summary),
		      text_duration(summary->p50_ns).text, text_duration(summary->p99_ns).text,
		      text_duration(summary->max_ns).text,
		      text_counted(summary->heap_count, "heap").text);
	episode_append_causes(out, summary->causes_ns, summary->total_ns);
	if (summary->has_phases)
		append_phases(out, "  ", summary->phases_ns, summary->untimed);
	array_for_each(stall, &summary->stalls)
		buffer_printf(out, "  %s\n", *stall);
	if (summary->percentiles_rounded)
		buffer_puts(out, "  of so many pauses, p50 and p99 are rounded, by at most 0.4%\n");
	if (summary->incomplete)
		buffer_printf(out, "  events were lost during %s\n",
			      text_counted(summary->incomplete, "pause").text);
	array_for_each(advice, &summary->advice) {
		buffer_puts(out, "  Advice: ");
		text_append_printable(out, span_of(*advice));
		buffer_u8(out, '\n');
	}
}

static void on_summary(void *context, const struct pause_summary *summary)
{
	struct gc_sink *gc = context;
	if (!ids_allow(&gc->options.pids, summary->process->pid))
		return;
	gc->summaries += summary->recorded;
	if (gc->options.json)
		pause_summary_put_json(&(struct json){ .out = &gc->base.out }, summary);
	else
		append_summary(&gc->base.out, summary);
	analysis_sink_print(&gc->base);
}

static void see(struct analysis_sink *base, const struct record *record)
{
	struct gc_sink *gc = CONTAINER_OF(base, struct gc_sink, base);
	if (unlikely(record_kind(record) == RECORD_SESSION) &&
	    ids_allow(&gc->options.pids, record->pid) &&
	    !process_has_session(model_process(gc->trace->model, record->pid)))
		gc->sessionless_pid = record->pid;
}

static void conclude(struct analysis_sink *base)
{
	const struct gc_sink *gc = CONTAINER_OF(base, struct gc_sink, base);
	if (!gc->summaries && gc->sessionless_pid)
		log_warning("no GC events: no session ran in pid %u, since it took none or the "
			    "profiles asked for none",
			    gc->sessionless_pid);
	else if (!gc->summaries)
		log_warning(
			"no GC events%s; they come with the profiles gc-collect and dotnet-common",
			gc->options.pids.count ? " of the selected processes" : "");
	if (gc->unexplained && !gc->trace->live)
		log_info("causes need scheduler data: record as root, with the profile sched");
}

static void destroy(struct analysis_sink *base)
{
	free(CONTAINER_OF(base, struct gc_sink, base));
}

struct sink *gc_sink_create(struct trace *trace, const struct gc_sink_options *options)
{
	static const struct analysis_view view = { see, conclude, destroy };
	struct gc_sink *gc = must_make(struct gc_sink, .options = *options, .trace = trace);
	gc->own = (struct pauses_options){ options->schema, options->all_suspensions, on_summary };
	struct analysis_context context = {
		.trace = trace,
		.only = &gc_analysis,
		.prompt = options->piped,
		.lanes_from_ns = options->lanes ? max_u64(options->longer_than_ns, 1) : 0,
		.options = &gc->own,
		.on_episode = on_pause,
		.taker = gc,
	};
	return analysis_sink_init(&gc->base, &view, &context, options->json);
}
