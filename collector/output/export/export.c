#include "collector/analysis/analysis.h"
#include "collector/base/log.h"
#include "collector/output/export/formats.h"
#include "collector/output/export/pprof.h"

// The formats that are written at the end, from a profile.
struct profile_exporter {
	struct sink sink, *analyses;
	struct export_options options;
	struct trace *trace;
	struct profile *profile;
	struct output_stream stream;
};

static struct profile_exporter *profile_exporter_of(struct sink *sink)
{
	return CONTAINER_OF(sink, struct profile_exporter, sink);
}

static struct error *add_record(struct sink *sink, const struct record *record)
{
	struct sink *analyses = profile_exporter_of(sink)->analyses;
	return analyses->write(analyses, record);
}

static void log_shortfall(const struct profile *profile)
{
	const struct profile_filter *filter = profile->filter;
	struct error *err = profile_check_measure(profile, filter->measure);
	if (err)
		log_warning("%s", err->message);
	else if (!profile->weights.count)
		log_warning("%s", profile->recorded & (RECORDED_CPU | RECORDED_RUNTIME_SAMPLES) ||
						  filter->measure
					  ? "no stack matches"
					  : "the trace has no stack samples; record with --profile "
					    "cpu-sampling");
	error_free(err);
}

static struct error *write_profile(struct sink *sink, uint64_t end_ns)
{
	struct profile_exporter *self = profile_exporter_of(sink);
	TRY(sink_finish(self->analyses, end_ns));
	// Any word may name an event, so this is what a mistyped --by comes to.
	if (self->profile->filter->event)
		TRY(profile_check_measure(self->profile, self->profile->filter->measure));
	log_shortfall(self->profile);
	if (self->profile->overflowed)
		log_warning(
			"the trace has more distinct stacks than are kept; some are shown as cut");
	if (self->options.format == EXPORT_FOLDED)
		folded_write(&self->stream, self->profile);
	else if (self->options.format == EXPORT_SPEEDSCOPE)
		speedscope_write(&self->stream, self->profile);
	else
		pprof_write(&self->stream, self->profile, self->trace, end_ns);
	return output_stream_finish(&self->stream);
}

static void destroy(struct sink *sink)
{
	struct profile_exporter *self = profile_exporter_of(sink);
	sink_destroy(self->analyses);
	profile_destroy(self->profile);
	output_stream_deinit(&self->stream);
	free(self);
}

struct sink *exporter_create(struct trace *trace, struct output *output,
			     const struct export_options *options)
{
	if (options->format == EXPORT_PERFETTO)
		return timeline_create(trace, output);
	struct profile_exporter *self = must_make(
		struct profile_exporter,
		.sink = { .write = add_record, .finish = write_profile, .destroy = destroy },
		.options = *options, .trace = trace,
		.profile = profile_create(trace, &options->filter));
	self->profile->by_build = options->format == EXPORT_PPROF;
	self->analyses = analyses_create(
		&(struct analysis_context){ .trace = trace, .profile = self->profile });
	output_stream_init(&self->stream, output);
	return &self->sink;
}
