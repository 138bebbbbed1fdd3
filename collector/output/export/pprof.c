// Protocol buffers that follow one another read as one, so the profile is written in small pieces.
#include "collector/output/export/pprof.h"

#include <pprof.pb-c.h>
#include <xxhash.h>
#include <zlib.h>

#include "collector/base/text.h"

#define GZIP_WINDOW_BITS (15 + 16)
#define DEFLATE_STEP (16 * KIB)
#define MAX_LABELS 6
// Mappings begin at 0, so that an address is an offset in its file. No file reaches this far.
#define MADE_UP_ADDRESSES (UINT64_C(1) << 62)

struct writer {
	struct output_stream *stream;
	const struct profile *profile;
	z_stream gzip;
	struct buffer packed;
	struct map strings, mappings; // By hash: the index plus one, and the id.
	// Parca wants ids in the order of writing. A frame that no sample uses is not written.
	uint32_t *frame_ids, frame_count;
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

static void write_times(struct writer *writer, struct pprof_times times, Pprof__Measure periodic,
			Pprof__Measure shown)
{
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.start_unix_ns = (int64_t)times.unix_ns;
	piece.duration_ns = (int64_t)times.duration_ns;
	piece.period_measure = &periodic;
	piece.period = (int64_t)times.period;
	piece.default_measure = shown.name;
	write_piece(writer, &piece);
}

static uint64_t file_key(const struct profile_frame *frame)
{
	const char *build_id = frame->build_id ?: "";
	return XXH3_64bits_withSeed(frame->module, strlen(frame->module),
				    XXH3_64bits(build_id, strlen(build_id)));
}

static uint64_t mapping_id(struct writer *writer, const struct profile_frame *frame)
{
	uint64_t id = MAP_NUMBER(map_get(&writer->mappings, file_key(frame)));
	if (id || !*frame->module)
		return id;
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	mapping.id = writer->mappings.count + 1;
	mapping.limit = 2 * MADE_UP_ADDRESSES;
	mapping.file = string_index(writer, frame->module);
	mapping.build_id = string_index(writer, frame->build_id ?: "");
	mapping.has_functions = true; // Or pprof looks for the file.
	must_put(&writer->mappings, file_key(frame), MAP_VALUE(mapping.id));
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.n_mappings = 1;
	piece.mappings = (Pprof__Mapping *[]){ &mapping };
	write_piece(writer, &piece);
	return mapping.id;
}

// Alloy tells stacks apart by their addresses alone, also from one scrape to the next.
static uint64_t address_of(const struct profile_frame *frame)
{
	if (frame->build_id)
		return frame->file_offset;
	uint64_t hash = XXH3_64bits_withSeed(frame->name, strlen(frame->name), file_key(frame));
	return MADE_UP_ADDRESSES + hash % MADE_UP_ADDRESSES;
}

static uint32_t write_frame(struct writer *writer, const struct profile_frame *frame)
{
	uint32_t id = ++writer->frame_count;
	Pprof__Function function = PPROF__FUNCTION__INIT;
	function.id = id;
	function.name = string_index(writer, frame->name);
	Pprof__Line line = PPROF__LINE__INIT;
	line.function = id;
	Pprof__Location location = PPROF__LOCATION__INIT;
	location.id = id;
	location.mapping = mapping_id(writer, frame);
	location.address = address_of(frame);
	location.n_lines = 1;
	location.lines = (Pprof__Line *[]){ &line };
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.n_functions = piece.n_locations = 1;
	piece.functions = (Pprof__Function *[]){ &function };
	piece.locations = (Pprof__Location *[]){ &location };
	write_piece(writer, &piece);
	return id;
}

struct labels {
	Pprof__Label items[MAX_LABELS];
	size_t count;
};

static void add_label(struct writer *writer, struct labels *labels, const char *key,
		      const char *text, uint64_t number)
{
	if (!*text && !number)
		return;
	Pprof__Label *label = &labels->items[labels->count++];
	pprof__label__init(label);
	label->key = string_index(writer, key);
	label->text = string_index(writer, text);
	label->number = (int64_t)number;
}

static void write_sample(struct writer *writer, uint32_t stack, int64_t *values, size_t value_count,
			 struct labels *labels)
{
	uint32_t frames[PROFILE_MAX_DEPTH];
	uint64_t locations[PROFILE_MAX_DEPTH];
	Pprof__Label *label_list[MAX_LABELS];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	sample.n_locations = profile_stack_frames(writer->profile, stack, frames);
	for (size_t i = 0; i < sample.n_locations; i++) {
		uint32_t *id = &writer->frame_ids[frames[i]];
		*id = *id ?: write_frame(writer, &writer->profile->frames.items[frames[i]]);
		locations[i] = *id;
	}
	for (size_t i = 0; i < labels->count; i++)
		label_list[i] = &labels->items[i];
	sample.locations = locations;
	sample.n_values = value_count;
	sample.values = values;
	sample.n_labels = labels->count;
	sample.labels = label_list;
	Pprof__Profile piece = PPROF__PROFILE__INIT;
	piece.n_samples = 1;
	piece.samples = (Pprof__Sample *[]){ &sample };
	write_piece(writer, &piece);
}

static void begin(struct writer *writer, struct output_stream *stream,
		  const struct profile *profile, int compression)
{
	*writer = (struct writer){ .stream = stream,
				   .profile = profile,
				   .frame_ids = must_new_array(uint32_t, profile->frames.count) };
	if (deflateInit2(&writer->gzip, compression, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		out_of_memory();
	string_index(writer, "");
}

static void end(struct writer *writer)
{
	compress_packed(writer, Z_FINISH);
	deflateEnd(&writer->gzip);
	buffer_deinit(&writer->packed);
	map_deinit(&writer->strings);
	map_deinit(&writer->mappings);
	free(writer->frame_ids);
}

static void add_name_and_id(struct writer *writer, struct labels *labels, const char *key,
			    const char *name, uint32_t id)
{
	scoped_free char *text = must_format("%s%s(%u)", name, *name ? " " : "", id);
	add_label(writer, labels, key, text, 0);
}

static struct labels labels_of_weight(struct writer *writer, const struct profile_weight *weight)
{
	const struct profile *profile = writer->profile;
	const struct profile_thread *thread = &profile->threads.items[weight->thread];
	const struct profile_process *process = &profile->processes.items[thread->process];
	struct labels labels = { .count = 0 };
	add_name_and_id(writer, &labels, "process", process->name, process->pid);
	add_name_and_id(writer, &labels, "thread", thread->name, thread->tid);
	if (weight->route)
		add_label(writer, &labels, "route", profile->routes.items[weight->route - 1].name,
			  0);
	return labels;
}

void pprof_write(struct output_stream *stream, const struct profile *profile,
		 const struct trace *trace, uint64_t end_ns)
{
	struct writer writer;
	begin(&writer, stream, profile, Z_DEFAULT_COMPRESSION);
	size_t columns[PROFILE_MAX_MEASURES] = { 0 }, column_count = 1;
	Pprof__Measure first = write_measure(&writer, "samples", "count");
	for (unsigned which = 0; which < profile->measures.count; which++) {
		if (!profile->counts[which])
			continue;
		const struct measure *own = profile->measures.items[which];
		Pprof__Measure measure = write_measure(&writer, own->name, own->unit->name);
		if (column_count == 1)
			first = measure;
		columns[which] = column_count++;
	}
	struct pprof_times times = { trace->start_unix_ns, sub_or_zero(end_ns, trace->start_ns),
				     model_config(trace->model)->sample_period_ns };
	write_times(&writer, times, first, first);
	array_for_each(weight, &profile->weights) {
		int64_t values[1 + PROFILE_MAX_MEASURES] = { 0 };
		values[columns[weight->measure]] = (int64_t)weight->value;
		values[0] = profile->measures.items[weight->measure]->sampled
				    ? (int64_t)weight->count
				    : 0;
		struct labels labels = labels_of_weight(&writer, weight);
		write_sample(&writer, weight->stack, values, column_count, &labels);
	}
	end(&writer);
}

static void write_comments(struct writer *writer, const char *lines)
{
	scoped_free char *copy = must_strdup(lines);
	char *rest;
	for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		Pprof__Profile piece = PPROF__PROFILE__INIT;
		piece.n_comments = 1;
		piece.comments = (int64_t[]){ string_index(writer, line) };
		write_piece(writer, &piece);
	}
}

static void write_process(struct writer *writer, const struct pprof_scrape *scrape,
			  const struct profile_process *process, const struct pprof_owner *owner)
{
	const struct profile *profile = writer->profile;
	struct labels labels = { .count = 0 };
	if (owner->pod) {
		add_label(writer, &labels, "namespace", owner->pod->namespace_name, 0);
		add_label(writer, &labels, "pod", owner->pod->name, 0);
		add_label(writer, &labels, "container", owner->pod->container, 0);
	}
	add_label(writer, &labels, "process", process->title, 0);
	// As numbers, these make no series in Pyroscope.
	add_label(writer, &labels, "pid", "", process->pid);
	add_label(writer, &labels, "since", "", owner->since_unix_ms);
	for (uint32_t i = 0; i < process->weight_count; i++) {
		const struct profile_weight *weight =
			&profile->weights.items[profile->by_process[process->first_weight + i]];
		int64_t values[] = { (int64_t)weight->count, (int64_t)weight->value };
		size_t skipped = !scrape->types->count;
		if (weight->measure == scrape->measure && !weight->unfinished)
			write_sample(writer, weight->stack, values + skipped, 2 - skipped, &labels);
	}
}

void pprof_write_scrape(struct output_stream *stream, const struct profile *profile,
			const struct pprof_scrape *scrape)
{
	const struct pprof_types *types = scrape->types;
	struct writer writer;
	begin(&writer, stream, profile, Z_BEST_SPEED);
	if (types->count)
		write_measure(&writer, types->count, "count");
	Pprof__Measure shown = write_measure(&writer, types->value,
					     profile->measures.items[scrape->measure]->unit->name);
	Pprof__Measure periodic = PPROF__MEASURE__INIT;
	periodic.name = string_index(&writer, types->period);
	periodic.unit = string_index(&writer, types->period_unit);
	write_times(&writer, scrape->times, periodic, shown);
	write_comments(&writer, scrape->comments);
	for (size_t i = 0; i < profile->processes.count; i++)
		if (scrape->owners[i].shown && profile->processes.items[i].weight_count)
			write_process(&writer, scrape, &profile->processes.items[i],
				      &scrape->owners[i]);
	end(&writer);
}
