#include "collector/output/stream.h"

#include "collector/base/memory.h"

#define PASS_ON_SIZE (64 * KIB)

void output_stream_init(struct output_stream *stream, struct output *output)
{
	*stream = (struct output_stream){ .output = output,
					  .json = { &stream->pending, JSON_TIGHT, 0, false } };
}

static void write_pending(struct output_stream *stream)
{
	must_be_whole(&stream->pending);
	if (!stream->error && stream->pending.size)
		stream->error =
			output_write(stream->output, stream->pending.data, stream->pending.size);
	stream->pending.size = 0;
}

void output_stream_pass_on(struct output_stream *stream)
{
	if (stream->output && stream->pending.size >= PASS_ON_SIZE)
		write_pending(stream);
}

struct error *output_stream_finish(struct output_stream *stream)
{
	write_pending(stream);
	return stream->error ? take_ptr(&stream->error) : output_finish(stream->output);
}

void output_stream_deinit(struct output_stream *stream)
{
	buffer_deinit(&stream->pending);
	error_free(stream->error);
}
