// Decides where segments end and when bytes move on, and wraps them.
#include "collector/store/nettrace_sink.h"

#include "collector/base/clock.h"
#include "collector/store/encoder.h"
#include "nettrace/blocks.h"
#include "nettrace/wrap/age.h"
#include "nettrace/wrap/zstd.h"

#define DEFAULT_SEGMENT_NS (10 * NS_PER_S)
#define DEFAULT_SEGMENT_SIZE (8 * MIB)
#define MAX_SEGMENT_ENTRIES 98000 // Which keeps the tables of a segment to a few MiB.
#define FLUSH_INTERVAL_NS (400 * NS_PER_MS)

// What can be read back once the output has taken so many bytes.
struct milestone {
	uint64_t size;
	struct nettrace_extent extent;
};

struct nettrace_sink {
	struct sink sink;
	struct encoder *encoder;
	struct buffer *encoded; // The writer's output.
	bool live;
	uint64_t segment_ns, segment_size;
	bool in_segment;
	uint64_t segment_start_ns, flushed_ns;

	struct output *output;
	struct compressor *compressor;
	struct encryptor *encryptor;
	struct buffer compressed, encrypted;
	ARRAY(struct milestone) milestones; // Not yet reached.
	struct nettrace_extent written;

	nettrace_segment_handler *handler;
	void *context;
	uint64_t handed_size;
};

static struct nettrace_sink *sink_of(const struct sink *sink)
{
	return CONTAINER_OF(sink, struct nettrace_sink, sink);
}

struct error *nettrace_sink_check_recipient(const char *recipient)
{
	struct age_key key;
	return age_parse_recipient(recipient, &key);
}

struct error *nettrace_sink_choose_wrapping(const char *path, struct nettrace_sink_options *options)
{
	for (size_t i = 0; i < options->recipient_count; i++)
		TRY(error_wrap(nettrace_sink_check_recipient(options->recipients[i]),
			       "--recipient"));
	if (options->recipient_count > AGE_MAX_RECIPIENTS)
		return error_usage("at most %d recipients are allowed", AGE_MAX_RECIPIENTS);
	if (strcmp(path, "-") == 0)
		return NULL;
	struct span name = span_of(path);
	bool encrypt = span_ends_with(name, ".age");
	if (encrypt && !options->recipient_count)
		return error_usage("%s ends in .age, which needs --recipient", path);
	if (!encrypt && options->recipient_count)
		return error_usage("--recipient needs an output whose name ends in .age");
	if (span_ends_with(name, ".age.zst"))
		return error_usage("compression comes before encryption: end the name in .zst.age");
	options->compress = span_ends_with(name, encrypt ? ".zst.age" : ".zst");
	return NULL;
}

static void pass_milestones(struct nettrace_sink *sink)
{
	array_take_each(milestone, &sink->milestones,
			milestone->size <= output_written_size(sink->output))
		sink->written = milestone->extent;
}

// `size` bytes are about to be added. The last of them may still be in an unsealed chunk.
static void add_milestone(struct nettrace_sink *sink, size_t size)
{
	pass_milestones(sink);
	*array_add(&sink->milestones) = (struct milestone){
		output_size(sink->output) + size + (sink->encryptor ? AGE_CHUNK_SIZE : 0),
		nettrace_writer_extent(sink->encoder->writer),
	};
}

// Moves what the writer has encoded through the wrappings, to the output.
static struct error *store(struct nettrace_sink *sink, enum compress_until until)
{
	if (sink->encoded->failed)
		return error_no_memory();
	struct span bytes = buffer_span(sink->encoded);
	sink->encoded->size = 0;
	bool has_bytes = bytes.size;
	if (sink->compressor) {
		sink->compressed.size = 0;
		TRY(compressor_add(sink->compressor, bytes, until, &sink->compressed));
		bytes = buffer_span(&sink->compressed);
		has_bytes = bytes.size && until != COMPRESS_LATER;
	}
	if (sink->encryptor) {
		TRY(encryptor_add(sink->encryptor, bytes, until == COMPRESS_END_FILE,
				  &sink->encrypted));
		bytes = buffer_span(&sink->encrypted);
		sink->encrypted.size = 0;
	}
	if (sink->live && has_bytes)
		add_milestone(sink, bytes.size);
	return output_write(sink->output, bytes.data, bytes.size);
}

static struct error *end_segment(struct nettrace_sink *sink)
{
	if (!sink->in_segment)
		return NULL;
	sink->in_segment = false;
	encoder_end_segment(sink->encoder);
	if (sink->output)
		return store(sink, COMPRESS_END_FRAME);
	if (sink->encoded->failed)
		return error_no_memory();
	struct nettrace_segment segment = { sink->segment_start_ns, sink->encoder->time_ns,
					    buffer_span(sink->encoded) };
	sink->handed_size += segment.bytes.size;
	sink->encoded->size = 0;
	sink->handler(sink->context, &segment);
	return NULL;
}

static bool segment_is_over(const struct nettrace_sink *sink, uint64_t time_ns)
{
	return sink->in_segment && sub_or_zero(time_ns, sink->segment_start_ns) >= sink->segment_ns;
}

static struct error *write_record(struct sink *base, const struct record *record)
{
	struct nettrace_sink *sink = sink_of(base);
	if (encoder_ignores(record))
		return NULL;
	if (unlikely(segment_is_over(sink, record->time_ns)))
		TRY(end_segment(sink));
	if (unlikely(!sink->in_segment)) {
		sink->in_segment = true;
		sink->segment_start_ns = record->time_ns;
	}
	encoder_write(sink->encoder, record);
	// A file's segment is measured after each batch; one in memory may end within a batch.
	if (likely(sink->output && !sink->encoded->size && !sink->encoded->failed))
		return NULL;
	if (nettrace_writer_segment_size(sink->encoder->writer) >= sink->segment_size ||
	    encoder_entry_count(sink->encoder) >= MAX_SEGMENT_ENTRIES)
		return end_segment(sink);
	return sink->output ? store(sink, COMPRESS_LATER) : NULL;
}

static struct error *advance(struct sink *base, uint64_t time_ns)
{
	struct nettrace_sink *sink = sink_of(base);
	if (segment_is_over(sink, time_ns))
		TRY(end_segment(sink));
	if (!sink->output || !sink->live)
		return NULL;
	uint64_t now_ns = clock_now_ns();
	if (now_ns - sink->flushed_ns >= FLUSH_INTERVAL_NS) {
		sink->flushed_ns = now_ns;
		nettrace_writer_end_batch(sink->encoder->writer);
		TRY(store(sink, COMPRESS_FLUSH));
	}
	return output_flush(sink->output);
}

static struct error *finish(struct sink *base, uint64_t end_ns)
{
	struct nettrace_sink *sink = sink_of(base);
	TRY(end_segment(sink));
	if (!sink->output)
		return NULL;
	encoder_finish(sink->encoder, end_ns);
	// A plain file has its end marker already, as the output's trailer.
	if (!sink->compressor && !sink->encryptor && !sink->encoded->failed)
		sink->encoded->size -= BLOCK_HEADER_SIZE;
	TRY(store(sink, COMPRESS_END_FILE));
	return output_finish(sink->output);
}

static void destroy(struct sink *base)
{
	struct nettrace_sink *sink = sink_of(base);
	encoder_destroy(sink->encoder);
	compressor_destroy(sink->compressor);
	encryptor_destroy(sink->encryptor);
	buffer_deinit(&sink->compressed);
	buffer_deinit(&sink->encrypted);
	array_deinit(&sink->milestones);
	free(sink);
}

static void destroy_indirect(struct nettrace_sink **sink)
{
	sink_destroy(*sink ? &(*sink)->sink : NULL);
}

static struct error *create(struct trace *trace, uint64_t segment_ns, size_t segment_size,
			    struct nettrace_sink **out)
{
	struct nettrace_sink *sink = *out = must_new(struct nettrace_sink);
	sink->sink = (struct sink){
		.write = write_record, .advance = advance, .finish = finish, .destroy = destroy
	};
	sink->live = trace->live;
	sink->segment_ns = segment_ns ?: DEFAULT_SEGMENT_NS;
	sink->segment_size = segment_size ?: DEFAULT_SEGMENT_SIZE;
	TRY(encoder_create(trace, &sink->encoder));
	sink->encoded = nettrace_writer_output(sink->encoder->writer);
	return NULL;
}

struct error *nettrace_sink_create(struct trace *trace, struct output *output,
				   const struct nettrace_sink_options *options, struct sink **out)
{
	static const struct nettrace_sink_options plain;
	static const uint8_t end_marker[BLOCK_HEADER_SIZE];
	options = options ?: &plain;
	scoped(destroy_indirect) struct nettrace_sink *sink = NULL;
	TRY(create(trace, options->segment_ns, 0, &sink));
	sink->output = output;
	if (options->compress)
		TRY(compressor_create(&sink->compressor));
	if (options->recipient_count)
		TRY(encryptor_create(options->recipients, options->recipient_count,
				     &sink->encrypted, &sink->encryptor));
	if (!sink->compressor && !sink->encryptor)
		output_set_trailer(output, (struct span){ end_marker, sizeof(end_marker) });
	TRY(store(sink, COMPRESS_END_FRAME));
	if (trace->live)
		TRY(output_commit(output));
	*out = &take_ptr(&sink)->sink;
	return NULL;
}

struct error *nettrace_sink_create_segmented(struct trace *trace, uint64_t segment_ns,
					     size_t segment_size, nettrace_segment_handler *handler,
					     void *context, struct sink **out)
{
	scoped(destroy_indirect) struct nettrace_sink *sink = NULL;
	TRY(create(trace, segment_ns, segment_size, &sink));
	sink->handler = handler;
	sink->context = context;
	sink->encoded->size = 0;
	*out = &take_ptr(&sink)->sink;
	return NULL;
}

void nettrace_sink_limit_segments(struct sink *sink, uint64_t segment_ns, size_t segment_size)
{
	sink_of(sink)->segment_ns = segment_ns;
	sink_of(sink)->segment_size = segment_size;
}

struct error *nettrace_sink_cut(struct sink *sink)
{
	return end_segment(sink_of(sink));
}

uint64_t nettrace_sink_size(const struct sink *base)
{
	const struct nettrace_sink *sink = sink_of(base);
	if (sink->output)
		return output_size(sink->output);
	return sink->handed_size + nettrace_writer_segment_size(sink->encoder->writer);
}

uint64_t nettrace_sink_event_count(const struct sink *sink)
{
	return nettrace_writer_event_count(sink_of(sink)->encoder->writer);
}

struct nettrace_extent nettrace_sink_written(struct sink *base)
{
	pass_milestones(sink_of(base));
	return sink_of(base)->written;
}
