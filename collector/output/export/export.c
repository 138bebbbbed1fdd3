#include "collector/base/log.h"
#include "collector/output/export/formats.h"

#define PASS_ON_SIZE (64 * KIB)

static void write_pending(struct export_stream *stream)
{
	if (stream->pending.failed)
		out_of_memory();
	if (!stream->error && stream->pending.size)
		stream->error =
			output_write(stream->output, stream->pending.data, stream->pending.size);
	stream->pending.size = 0;
}

void export_stream_pass_on(struct export_stream *stream)
{
	if (stream->pending.size >= PASS_ON_SIZE)
		write_pending(stream);
}

struct error *export_stream_finish(struct export_stream *stream)
{
	write_pending(stream);
	return stream->error ? take_ptr(&stream->error) : output_finish(stream->output);
}

void export_stream_deinit(struct export_stream *stream)
{
	buffer_deinit(&stream->pending);
	error_free(stream->error);
}

void export_append_frame(struct buffer *out, const struct profile_frame *frame)
{
	if (frame->named && *frame->module)
		buffer_printf(out, "%s!", frame->module);
	buffer_puts(out, frame->name);
}

// The formats that are written at the end, from a profile.
struct profile_exporter {
	struct exporter exporter;
	struct export_options options;
	struct trace *trace;
	struct profile *profile;
	struct export_stream stream;
};

static struct profile_exporter *profile_exporter_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct profile_exporter, exporter.sink);
}

static struct error *add_record(struct sink *sink, const struct record *record)
{
	profile_write(profile_exporter_of(sink)->profile, record);
	return NULL;
}

static struct error *write_profile(struct sink *sink, uint64_t end_ns)
{
	struct profile_exporter *self = profile_exporter_of(sink);
	if (!self->profile->weights.count)
		log_warning("the trace has no stack samples; record with --profile cpu-sampling");
	if (self->profile->overflowed)
		log_warning(
			"the trace has more distinct stacks than are kept; some are shown as cut");
	if (self->options.format == EXPORT_FOLDED)
		folded_write(&self->stream, self->profile, self->options.off_cpu);
	else if (self->options.format == EXPORT_SPEEDSCOPE)
		speedscope_write(&self->stream, self->profile);
	else
		pprof_write(&self->stream, self->profile, self->trace, end_ns);
	return export_stream_finish(&self->stream);
}

static void destroy_profile_exporter(struct exporter *exporter)
{
	struct profile_exporter *self = profile_exporter_of(&exporter->sink);
	profile_destroy(self->profile);
	export_stream_deinit(&self->stream);
	free(self);
}

struct exporter *exporter_create(struct trace *trace, struct output *output,
				 const struct export_options *options)
{
	if (options->format == EXPORT_PERFETTO)
		return timeline_create(trace, output);
	struct profile_exporter *self = must_new(struct profile_exporter);
	*self = (struct profile_exporter){
		.exporter = { { .write = add_record, .finish = write_profile },
			      destroy_profile_exporter },
		.options = *options,
		.trace = trace,
		.profile = profile_create(trace, NULL),
		.stream.output = output,
	};
	return &self->exporter;
}

void exporter_destroy(struct exporter *exporter)
{
	if (exporter)
		exporter->destroy(exporter);
}
