// One "sampled" profile for each thread and measure, the largest CPU profile first.

#include "collector/output/export/formats.h"

struct entry {
	const struct profile_weight *weight;
	uint64_t thread_total;
};

ORDER(by_profile, struct entry, COMPARE(a->weight->measure, b->weight->measure) ?: COMPARE(b->thread_total, a->thread_total) ?: COMPARE(a->weight->thread, b->weight->thread));

ORDER(by_profile_and_stack, struct entry,
      by_profile(a, b) ?: COMPARE(a->weight->stack, b->weight->stack));

static void write_frames(struct output_stream *stream, const struct profile *profile)
{
	scoped_buffer struct buffer name = { 0 };
	for (size_t i = 0; i < profile->frames.count; i++) {
		name.size = 0;
		profile_frame_append(&name, &profile->frames.items[i]);
		json_break_line(&stream->json);
		json_open(&stream->json, NULL, '{');
		json_put_text(&stream->json, "name", buffer_text(&name));
		json_close(&stream->json, "}");
		output_stream_pass_on(stream);
	}
}

static void write_thread(struct output_stream *stream, const struct profile *profile,
			 const struct entry *entries, size_t count)
{
	struct json *json = &stream->json;
	const struct profile_thread *thread = &profile->threads.items[entries->weight->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	const struct measure *measure = profile->measures.items[entries->weight->measure];
	scoped_free char *title =
		must_format("%s (%u), thread %s%s(%u): %s", process->name, process->pid,
			    thread->name, *thread->name ? " " : "", thread->tid, measure->name);
	json_break_line(json);
	json_open(json, NULL, '{');
	json_put_text(json, "type", "sampled");
	json_put_text(json, "unit", measure->unit == &unit_count ? "none" : measure->unit->name);
	json_put_text(json, "name", title);
	json_put_number(json, "startValue", 0);
	json_put_number(json, "endValue", entries->thread_total);
	json_open(json, "samples", '[');
	for (size_t i = 0; i < count; i++) {
		uint32_t frames[PROFILE_MAX_DEPTH];
		json_open(json, NULL, '[');
		for (size_t k = profile_stack_frames(profile, entries[i].weight->stack, frames);
		     k--;)
			json_put_number(json, NULL, frames[k]);
		json_close(json, "]");
		output_stream_pass_on(stream);
	}
	json_close(json, "]");
	json_open(json, "weights", '[');
	for (size_t i = 0; i < count; i++) {
		json_put_number(json, NULL, entries[i].weight->value);
		output_stream_pass_on(stream);
	}
	json_close(json, "]}");
}

void speedscope_write(struct output_stream *stream, const struct profile *profile)
{
	struct json *json = &stream->json;
	json_open(json, NULL, '{');
	json_put_text(json, "$schema", "https://www.speedscope.app/file-format-schema.json");
	json_put_text(json, "exporter", "braid@" BRAID_VERSION);
	json_open(json, "shared", '{');
	json_open(json, "frames", '[');
	write_frames(stream, profile);
	json_close(json, "]}");
	json_open(json, "profiles", '[');

	ARRAY(struct entry) entries = { 0 };
	array_for_each(weight, &profile->weights)
		*array_add(&entries) = (struct entry){
			weight, profile->threads.items[weight->thread].values[weight->measure]
		};
	array_sort(&entries, by_profile_and_stack);
	for (size_t start = 0, end = 0; start < entries.count; start = end) {
		while (end < entries.count &&
		       by_profile(&entries.items[start], &entries.items[end]) == 0)
			end++;
		write_thread(stream, profile, &entries.items[start], end - start);
	}
	array_deinit(&entries);
	json_close(json, "]}\n");
}
