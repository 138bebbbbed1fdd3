// The segments are read and written anew, which is what gives the file its index, its wrapping,
// and one announcement of each process.
#include "collector/pipeline/segments.h"

#include "collector/pipeline/replay.h"
#include "collector/sink/nettrace_encoder.h"
#include "nettrace/blocks.h"

static struct error *rewrite(const struct span *parts, size_t count, struct output *output,
			     const struct nettrace_sink_options *options)
{
	struct replay *replay;
	TRY(replay_open_spans(parts, count, &(struct replay_options){ .need_names = true },
			      &replay));
	struct sink *sink = NULL;
	struct error *err = nettrace_sink_create(replay_trace(replay), output, options, &sink);
	if (!err)
		err = replay_run(replay, sink);
	nettrace_sink_destroy(sink);
	replay_close(replay);
	return err;
}

struct error *segments_save(const struct trace *origin, const struct nettrace_segment *segments,
			    size_t count, struct output *output,
			    const struct nettrace_sink_options *options)
{
	static const uint8_t end_marker[BLOCK_HEADER_SIZE];
	struct trace trace = *origin;
	if (count)
		trace_move_start(&trace, segments[0].start_ns);
	scoped_buffer struct buffer header = { 0 };
	TRY(encoder_append_header(&trace, &header));

	scoped_free struct span *parts = must_new_array(struct span, count + 2);
	parts[0] = buffer_span(&header);
	for (size_t i = 0; i < count; i++)
		parts[i + 1] = segments[i].bytes;
	parts[count + 1] = (struct span){ end_marker, sizeof(end_marker) };
	return rewrite(parts, count + 2, output, options);
}
