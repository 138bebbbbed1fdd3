// Protocol buffers that follow one another read as one, so the profile is written in small pieces.
#include <pprof.pb-c.h>
#include <xxhash.h>
#include <zlib.h>

#include "collector/base/text.h"
#include "collector/output/export/formats.h"

#define GZIP_WINDOW_BITS (15 + 16)
#define DEFLATE_STEP (16 * KIB)

struct writer {
	struct output_stream *stream;
	const struct profile *profile;
	z_stream gzip;
	struct buffer packed;
	struct map strings, mappings; // The first by hash, to the index plus one.
	unsigned measures[PROFILE_MAX_MEASURES]; // Those that occur.
	size_t measure_count;
};

static void compress_packed(struct writer *writer, int flush)
{
	struct buffer *out = &writer->stream->pending;
	writer->gzip.next_in = writer->packed.data;
	writer->gzip.avail_in = (uInt)writer->packed.size;
	do {
		writer->gzip.next_out = must(buffer_reserve(out, DEFLATE_STEP));
		writer->gzip.avail_out = DEFLATE_STEP;
		deflate(&writer->gzip, flush);
		out->size += DEFLATE_STEP - writer->gzip.avail_out;
		output_stream_pass_on(writer->stream);
	} while (!writer->gzip.avail_out);
	writer->packed.size = 0;
}

static void write_piece(struct writer *writer, const Pprof__Profile *piece)
{
	uint8_t *end =
		must(buffer_reserve(&writer->packed, pprof__profile__get_packed_size(piece)));
	writer->packed.size += pprof__profile__pack(piece, end);
	if (writer->packed.size >= DEFLATE_STEP)
		compress_packed(writer, Z_NO_FLUSH);
}

static int64_t string_index(struct writer *writer, const char *text)
{
	uint64_t hash = XXH3_64bits(text, strlen(text));
	if (!map_get(&writer->strings, hash)) {
		must_put(&writer->strings, hash, MAP_VALUE(writer->strings.count + 1));
		scoped_buffer struct buffer printable = { 0 };
		text_append_printable(&printable, span_of(text));
		Pprof__Profile piece = PPROF__PROFILE__INIT;
		piece.n_strings = 1;
		piece.strings = (char *[]){ (char *)buffer_text(&printable) };
		write_piece(writer, &piece);
	}
	return (int64_t)MAP_NUMBER(map_get(&writer->strings, hash)) - 1;
}

static Pprof__Measure write_measure(struct writer *writer, const char *name, const char *unit)
{
	Pprof__Measure measure = PPROF__MEASURE__INIT;
	measure.name = string_index(writer, name);
	measure.unit = string_index(writer, unit);
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.n_measures = 1;
	piece.measures = (Pprof__Measure *[]){ &measure };
	write_piece(writer, &piece);
	return measure;
}

static void write_header(struct writer *writer, const struct trace *trace, uint64_t end_ns)
{
	string_index(writer, "");
	Pprof__Measure first = write_measure(writer, "samples", "count");
	for (unsigned which = 0; which < writer->profile->measures.count; which++) {
		if (!writer->profile->counts[which])
			continue;
		const struct measure *own = writer->profile->measures.items[which];
		Pprof__Measure measure = write_measure(writer, own->name, own->unit->name);
		if (!writer->measure_count)
			first = measure;
		writer->measures[writer->measure_count++] = which;
	}
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.start_unix_ns = (int64_t)trace->start_unix_ns;
	piece.duration_ns = (int64_t)sub_or_zero(end_ns, trace->start_ns);
	piece.period_measure = &first;
	piece.period = (int64_t)model_config(trace->model)->sample_period_ns;
	piece.default_measure = first.name;
	write_piece(writer, &piece);
}

static uint64_t mapping_id(struct writer *writer, const char *module)
{
	int64_t file = string_index(writer, module);
	if (file && !map_get(&writer->mappings, (uint64_t)file)) {
		must_put(&writer->mappings, (uint64_t)file, MAP_VALUE(1));
		Pprof__Mapping mapping = PPROF__MAPPING__INIT;
		mapping.id = (uint64_t)file;
		mapping.file = file;
		mapping.has_functions = true; // Or pprof looks for the file.
		Pprof__Profile piece = PPROF__PROFILE__INIT;
		piece.n_mappings = 1;
		piece.mappings = (Pprof__Mapping *[]){ &mapping };
		write_piece(writer, &piece);
	}
	return (uint64_t)file;
}

static void write_frame(struct writer *writer, const struct profile_frame *frame, uint64_t id)
{
	Pprof__Function function = PPROF__FUNCTION__INIT;
	function.id = id;
	function.name = string_index(writer, frame->name);
	Pprof__Line line = PPROF__LINE__INIT;
	line.function = id;
	Pprof__Location location = PPROF__LOCATION__INIT;
	location.id = id;
	location.mapping = mapping_id(writer, frame->module);
	location.n_lines = 1;
	location.lines = (Pprof__Line *[]){ &line };
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.n_functions = piece.n_locations = 1;
	piece.functions = (Pprof__Function *[]){ &function };
	piece.locations = (Pprof__Location *[]){ &location };
	write_piece(writer, &piece);
}

static Pprof__Label make_label(struct writer *writer, const char *key, const char *name,
			       uint32_t id)
{
	scoped_free char *text = must_format("%s%s(%u)", name, *name ? " " : "", id);
	Pprof__Label label = PPROF__LABEL__INIT;
	label.key = string_index(writer, key);
	label.text = string_index(writer, text);
	return label;
}

static void write_sample(struct writer *writer, const struct profile_weight *weight)
{
	const struct profile *profile = writer->profile;
	const struct profile_thread *thread = &profile->threads.items[weight->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	Pprof__Label labels[] = { make_label(writer, "process", process->name, process->pid),
				  make_label(writer, "thread", thread->name, thread->tid),
				  PPROF__LABEL__INIT };
	if (weight->route) {
		labels[2].key = string_index(writer, "route");
		labels[2].text =
			string_index(writer, profile->routes.items[weight->route - 1].name);
	}
	int64_t values[1 + PROFILE_MAX_MEASURES] = { 0 };
	if (profile->measures.items[weight->measure]->sampled)
		values[0] = (int64_t)weight->count;
	for (size_t i = 0; i < writer->measure_count; i++)
		values[1 + i] = writer->measures[i] == weight->measure ? (int64_t)weight->value : 0;

	uint32_t frames[PROFILE_MAX_DEPTH];
	uint64_t locations[PROFILE_MAX_DEPTH];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	sample.n_locations = profile_stack_frames(profile, weight->stack, frames);
	for (size_t i = 0; i < sample.n_locations; i++)
		locations[i] = (uint64_t)frames[i] + 1;
	sample.locations = locations;
	sample.n_values = 1 + writer->measure_count;
	sample.values = values;
	sample.n_labels = ARRAY_SIZE(labels) - !weight->route;
	sample.labels = (Pprof__Label *[]){ &labels[0], &labels[1], &labels[2] };
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.n_samples = 1;
	piece.samples = (Pprof__Sample *[]){ &sample };
	write_piece(writer, &piece);
}

void pprof_write(struct output_stream *stream, const struct profile *profile,
		 const struct trace *trace, uint64_t end_ns)
{
	struct writer writer = { .stream = stream, .profile = profile };
	if (deflateInit2(&writer.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		out_of_memory();
	write_header(&writer, trace, end_ns);
	for (size_t i = 0; i < profile->frames.count; i++)
		write_frame(&writer, &profile->frames.items[i], i + 1);
	array_for_each(weight, &profile->weights)
		write_sample(&writer, weight);
	compress_packed(&writer, Z_FINISH);
	deflateEnd(&writer.gzip);
	buffer_deinit(&writer.packed);
	map_deinit(&writer.strings);
	map_deinit(&writer.mappings);
}
