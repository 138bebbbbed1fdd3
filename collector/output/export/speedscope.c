// One "sampled" profile for each thread and measure, the largest CPU profile first.
#include <inttypes.h>

#include "collector/base/text.h"
#include "collector/output/export/formats.h"

struct entry {
	const struct profile_weight *weight;
	uint64_t thread_ns;
};

static int by_profile(const void *a, const void *b)
{
	const struct entry *first = a, *second = b;
	return COMPARE(first->weight->metric, second->weight->metric) ?:
	       COMPARE(second->thread_ns, first->thread_ns) ?:
	       COMPARE(first->weight->thread, second->weight->thread);
}

static int by_profile_and_stack(const void *a, const void *b)
{
	const struct entry *first = a, *second = b;
	return by_profile(a, b) ?: COMPARE(first->weight->stack, second->weight->stack);
}

static void write_frames(struct output_stream *stream, const struct profile *profile)
{
	scoped_buffer struct buffer name = { 0 };
	for (size_t i = 0; i < profile->frames.count; i++) {
		name.size = 0;
		profile_frame_append(&name, &profile->frames.items[i]);
		buffer_puts(&stream->pending, i ? ",\n{\"name\":" : "\n{\"name\":");
		text_append_json(&stream->pending, buffer_span(&name));
		buffer_u8(&stream->pending, '}');
		output_stream_pass_on(stream);
	}
}

static void write_thread(struct output_stream *stream, const struct profile *profile,
			 const struct entry *entries, size_t count)
{
	struct buffer *out = &stream->pending;
	const struct profile_thread *thread = &profile->threads.items[entries->weight->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	scoped_free char *title =
		must_format("%s (%u), thread %s%s(%u): %s", process->name, process->pid,
			    thread->name, *thread->name ? " " : "", thread->tid,
			    profile_metric_name(entries->weight->metric));
	buffer_puts(out, "\n{\"type\":\"sampled\",\"unit\":\"nanoseconds\",\"name\":");
	text_append_json(out, span_of(title));
	buffer_printf(out, ",\"startValue\":0,\"endValue\":%" PRIu64 ",\"samples\":[",
		      entries->thread_ns);
	for (size_t i = 0; i < count; i++) {
		uint32_t frames[PROFILE_MAX_DEPTH];
		buffer_puts(out, i ? ",[" : "[");
		for (size_t k = profile_stack_frames(profile, entries[i].weight->stack, frames);
		     k--;)
			buffer_printf(out, "%" PRIu32 "%s", frames[k], k ? "," : "");
		buffer_u8(out, ']');
		output_stream_pass_on(stream);
	}
	buffer_puts(out, "],\"weights\":[");
	for (size_t i = 0; i < count; i++) {
		buffer_printf(out, "%s%" PRIu64, i ? "," : "", entries[i].weight->ns);
		output_stream_pass_on(stream);
	}
	buffer_puts(out, "]}");
}

void speedscope_write(struct output_stream *stream, const struct profile *profile)
{
	buffer_puts(&stream->pending,
		    "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
		    "\"exporter\":\"braid@" BRAID_VERSION "\",\"shared\":{\"frames\":[");
	write_frames(stream, profile);
	buffer_puts(&stream->pending, "]},\"profiles\":[");

	ARRAY(struct entry) entries = { 0 };
	array_for_each(weight, &profile->weights)
		*array_add(&entries) =
			(struct entry){ weight,
					profile->threads.items[weight->thread].ns[weight->metric] };
	array_sort(&entries, by_profile_and_stack);
	for (size_t start = 0, end = 0; start < entries.count; start = end) {
		while (end < entries.count &&
		       by_profile(&entries.items[start], &entries.items[end]) == 0)
			end++;
		buffer_puts(&stream->pending, start ? "," : "");
		write_thread(stream, profile, &entries.items[start], end - start);
	}
	array_deinit(&entries);
	buffer_puts(&stream->pending, "]}\n");
}
