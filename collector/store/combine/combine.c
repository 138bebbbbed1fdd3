#include "collector/base/log.h"
#include "collector/base/text.h"
#include "collector/store/combine/internal.h"
#include "collector/store/progress.h"

// A foreign header has the wall clock in whole milliseconds.
#define HEADER_UNCERTAINTY_NS NS_PER_MS

void join_close(struct join *join)
{
	if (!join)
		return;
	for (struct join_input *input = join->inputs; input < join->inputs + join->count; input++) {
		trace_file_close(input->file);
		map_deinit(&input->matched_ids);
		map_deinit(&input->mirrored);
		array_deinit(&input->schemas);
	}
	array_for_each(space, &join->spaces) {
		map_deinit(&(*space)->ids);
		free((*space)->host);
		free(*space);
	}
	array_deinit(&join->spaces);
	model_destroy(join->trace.model);
	schemas_destroy(join->trace.schemas);
	map_deinit(&join->taken_ids);
	buffer_deinit(&join->payload);
	buffer_deinit(&join->scratch);
	free(join->inputs);
	free(join);
}

static void close_indirect(struct join **join)
{
	join_close(*join);
}

static struct error *open_input(struct join_input *input, const char *identity_path)
{
	struct nettrace_input *stored;
	TRY(nettrace_input_open(input->source.path, identity_path, &stored));
	TRY(trace_file_open(stored, true, &input->file));
	input->trace = trace_file_trace(input->file);
	return NULL;
}

struct error *join_open(const struct join_source *sources, size_t count,
			const struct join_options *options, struct join **out)
{
	scoped(close_indirect) struct join *join = must_new(struct join);
	join->inputs = must_new_array(struct join_input, count);
	join->count = count;
	join->options = *options;
	for (size_t i = 0; i < count; i++) {
		join->inputs[i].source = sources[i];
		TRY(error_wrap(open_input(&join->inputs[i], options->identity_path), "%s",
			       sources[i].path));
	}
	TRY(join_plan(join));
	*out = take_ptr(&join);
	return NULL;
}

struct trace *join_trace(struct join *join)
{
	return &join->trace;
}

static struct join_input *earliest_input(const struct join *join)
{
	struct join_input *earliest = NULL;
	uint64_t earliest_ns = 0;
	for (struct join_input *input = join->inputs; input < join->inputs + join->count; input++) {
		uint64_t time_ns = input->head ? join_time(input, input->head->time_ns) : 0;
		if (input->head && (!earliest || time_ns < earliest_ns)) {
			earliest = input;
			earliest_ns = time_ns;
		}
	}
	return earliest;
}

static void show_progress(const struct join *join, struct progress *progress)
{
	uint64_t total_position = 0, total_size = 0;
	bool known = true;
	for (size_t i = 0; i < join->count; i++) {
		uint64_t position, size;
		nettrace_input_progress(trace_file_input(join->inputs[i].file), &position, &size);
		total_position += position;
		total_size += size;
		known &= size != 0;
	}
	progress_show(progress, "the traces", total_position, known ? total_size : 0);
}

static struct error *deliver(struct join *join, struct sink *sink)
{
	scoped(progress_end) struct progress progress = { 0 };
	for (size_t i = 0; i < join->count; i++)
		join->inputs[i].head = trace_file_next(join->inputs[i].file);
	struct join_input *input;
	for (uint64_t count = 1; !sink->done && (input = earliest_input(join)); count++) {
		TRY(join_translate(join, input, sink));
		input->head = trace_file_next(input->file);
		if (count % PROGRESS_STRIDE == 0)
			show_progress(join, &progress);
	}
	return NULL;
}

static uint64_t uncertainty_of(const struct join_input *input)
{
	return input->clock_uncertainty_ns ?: HEADER_UNCERTAINTY_NS;
}

static void tell_alignment(const struct join *join, const struct join_input *input)
{
	scoped_buffer struct buffer how = { 0 };
	if (input->alignment == ALIGNED_AS_REFERENCE)
		buffer_puts(&how, "the others are aligned to it");
	else if (input->alignment == ALIGNED_BY_BOOT)
		buffer_puts(&how, "aligned exactly, by the clock of the same boot");
	else if (input->alignment == ALIGNED_BY_OFFSET)
		buffer_puts(&how, "placed by --offset");
	else
		buffer_printf(
			&how,
			"aligned by wall clock, with an uncertainty of %s plus the difference "
			"between the hosts' clocks",
			text_duration(uncertainty_of(input) + uncertainty_of(join->reference))
				.text);
	uint64_t start_ns =
		sub_or_zero(join_time(input, input->trace->start_ns), join->trace.start_ns);
	log_info("%s: host %s, from %s on; %s", input->source.path,
		 (input->matched_space ?: input->space)->host, text_duration(start_ns).text,
		 buffer_text(&how));
}

struct error *join_run(struct join *join, struct sink *sink)
{
	struct error *err = deliver(join, sink);
	struct join_input *end = join->inputs + join->count;
	uint64_t end_ns = 0;
	for (struct join_input *input = join->inputs; input < end; input++)
		end_ns = max_u64(end_ns, join_time(input, trace_file_end_ns(input->file)));
	if (sink->finish)
		err = error_first(err, sink->finish(sink, end_ns));
	for (struct join_input *input = join->inputs; input < end && !err; input++)
		tell_alignment(join, input);
	for (struct join_input *input = join->inputs; input < end; input++) {
		struct error *own =
			error_wrap(trace_file_finish(input->file), "%s", input->source.path);
		if (err)
			log_error(own);
		else
			err = own;
	}
	return err;
}
