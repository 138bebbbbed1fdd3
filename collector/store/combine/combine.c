#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/store/combine/internal.h"
#include "collector/store/progress.h"

// A foreign header has the wall clock in whole milliseconds.
#define HEADER_UNCERTAINTY_NS NS_PER_MS

void combine_close(struct combine *combine)
{
	if (!combine)
		return;
	array_for_each(input, &combine->inputs) {
		trace_file_close(input->file);
		map_deinit(&input->matched_ids);
		map_deinit(&input->mirrored);
		array_deinit(&input->schemas);
	}
	array_for_each(space, &combine->spaces) {
		map_deinit(&(*space)->ids);
		free((*space)->host);
		free(*space);
	}
	array_deinit(&combine->spaces);
	model_destroy(combine->trace.model);
	schemas_destroy(combine->trace.schemas);
	map_deinit(&combine->taken_ids);
	buffer_deinit(&combine->payload);
	buffer_deinit(&combine->scratch);
	array_deinit(&combine->inputs);
	free(combine);
}

static void close_indirect(struct combine **combine)
{
	combine_close(*combine);
}

static struct error *open_input(struct combine_input *input, const char *identity_path)
{
	struct nettrace_input *stored;
	TRY(nettrace_input_open(input->source.path, identity_path, &stored));
	TRY(trace_file_open(stored, true, &input->file));
	input->trace = trace_file_trace(input->file);
	return NULL;
}

struct error *combine_open(const struct combine_source *sources, size_t count,
			   const struct combine_options *options, struct combine **out)
{
	scoped(close_indirect) struct combine *combine = must_new(struct combine);
	combine->options = *options;
	for (size_t i = 0; i < count; i++) {
		struct combine_input *input = array_add(&combine->inputs);
		input->source = sources[i];
		TRY(error_wrap(open_input(input, options->identity_path), "%s", sources[i].path));
	}
	TRY(combine_plan(combine));
	*out = take_ptr(&combine);
	return NULL;
}

struct trace *combine_trace(struct combine *combine)
{
	return &combine->trace;
}

static struct combine_input *earliest_input(const struct combine *combine)
{
	struct combine_input *earliest = NULL;
	uint64_t earliest_ns = 0;
	array_for_each(input, &combine->inputs) {
		uint64_t time_ns = input->head ? combine_time(input, input->head->time_ns) : 0;
		if (input->head && (!earliest || time_ns < earliest_ns)) {
			earliest = input;
			earliest_ns = time_ns;
		}
	}
	return earliest;
}

static void show_progress(const struct combine *combine, struct progress *progress)
{
	uint64_t total_position = 0, total_size = 0;
	bool known = true;
	array_for_each(input, &combine->inputs) {
		uint64_t position, size;
		nettrace_input_progress(trace_file_input(input->file), &position, &size);
		total_position += position;
		total_size += size;
		known &= size != 0;
	}
	progress_show(progress, "the traces", total_position, known ? total_size : 0);
}

static struct error *deliver(struct combine *combine, struct sink *sink)
{
	scoped(progress_end) struct progress progress = { 0 };
	array_for_each(input, &combine->inputs)
		input->head = trace_file_next(input->file);
	struct combine_input *input;
	for (uint64_t count = 1; !sink->done && (input = earliest_input(combine)); count++) {
		TRY(combine_translate(combine, input, sink));
		input->head = trace_file_next(input->file);
		if (count % PROGRESS_STRIDE == 0)
			show_progress(combine, &progress);
	}
	return NULL;
}

static uint64_t uncertainty_of(const struct combine_input *input)
{
	return input->clock_uncertainty_ns ?: HEADER_UNCERTAINTY_NS;
}

static void tell_alignment(const struct combine *combine, const struct combine_input *input)
{
	static const char *const ways[] = {
		[ALIGNED_AS_REFERENCE] = "the others are aligned to it",
		[ALIGNED_BY_BOOT] = "aligned exactly, by the clock of the same boot",
		[ALIGNED_BY_OFFSET] = "placed by --offset",
	};
	uint64_t uncertainty_ns = uncertainty_of(input) + uncertainty_of(combine->reference);
	struct short_text by_wall_clock =
		text_format("aligned by wall clock, with an uncertainty of %s "
			    "plus the difference between the hosts' clocks",
			    text_duration(uncertainty_ns).text);
	uint64_t start_ns =
		sub_or_zero(combine_time(input, input->trace->start_ns), combine->trace.start_ns);
	log_info("%s: host %s, from %s on; %s", input->source.path,
		 (input->matched_space ?: input->space)->host, text_duration(start_ns).text,
		 ways[input->alignment] ?: by_wall_clock.text);
}

struct error *combine_run(struct combine *combine, struct sink *sink)
{
	struct error *err = deliver(combine, sink);
	uint64_t end_ns = 0;
	array_for_each(input, &combine->inputs)
		end_ns = max_u64(end_ns, combine_time(input, trace_file_end_ns(input->file)));
	err = error_first(err, sink_finish(sink, end_ns));
	if (!err)
		array_for_each(input, &combine->inputs)
			tell_alignment(combine, input);
	array_for_each(input, &combine->inputs) {
		struct error *own =
			error_wrap(trace_file_finish(input->file), "%s", input->source.path);
		if (err)
			log_error(own);
		else
			err = own;
	}
	return err;
}
