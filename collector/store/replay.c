#include "collector/store/replay.h"

#include "collector/store/progress.h"
#include "collector/store/read/file.h"

struct replay {
	char *name;
	struct trace_file *file;
	uint64_t from_ns, to_ns; // On the trace's clock.
	bool quiet;
};

static uint64_t add_or_most(uint64_t a, uint64_t b)
{
	return a + min_u64(b, UINT64_MAX - a);
}

static struct error *open_on(struct nettrace_input *input, const char *name,
			     const struct replay_options *options, struct replay **out)
{
	static const struct replay_options defaults;
	options = options ?: &defaults;
	struct trace_file *file;
	TRY(error_wrap(trace_file_open(input, options->need_names, &file), "%s", name));
	uint64_t start_ns = trace_file_trace(file)->start_ns;
	*out = must_new(struct replay);
	**out = (struct replay){
		.name = must_strdup(name),
		.file = file,
		.from_ns = options->from_ns ? add_or_most(start_ns, options->from_ns) : 0,
		.to_ns = options->to_ns ? add_or_most(start_ns, options->to_ns) : UINT64_MAX,
		.quiet = options->no_progress,
	};
	return NULL;
}

struct error *replay_open(const char *path, const struct replay_options *options,
			  struct replay **out)
{
	const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
	struct nettrace_input *input;
	TRY(error_wrap(nettrace_input_open(path, options ? options->identity_path : NULL, &input),
		       "%s", name));
	return open_on(input, name, options, out);
}

struct error *replay_open_spans(const struct span *parts, size_t count,
				const struct replay_options *options, struct replay **out)
{
	struct nettrace_input *input;
	TRY(nettrace_input_of_spans(parts, count, options ? options->identity_path : NULL, &input));
	TRY(open_on(input, "the trace in memory", options, out));
	(*out)->quiet = true;
	return NULL;
}

void replay_close(struct replay *replay)
{
	if (!replay)
		return;
	trace_file_close(replay->file);
	free_all(replay->name, replay);
}

struct trace *replay_trace(struct replay *replay)
{
	return trace_file_trace(replay->file);
}

static struct error *note_progress(struct replay *replay, struct progress *progress,
				   struct sink *sink, uint64_t time_ns)
{
	uint64_t position, size;
	nettrace_input_progress(trace_file_input(replay->file), &position, &size);
	if (!replay->quiet)
		progress_show(progress, replay->name, position, size);
	return time_ns >= replay->from_ns ? sink_advance(sink, time_ns) : NULL;
}

static struct error *deliver(struct replay *replay, struct sink *sink)
{
	scoped(progress_end) struct progress progress = { 0 };
	bool counts = sink->count && !replay->from_ns && replay->to_ns == UINT64_MAX;
	const struct record *record;
	for (uint64_t count = 1; !sink->done && (record = trace_file_next(replay->file)); count++) {
		if (unlikely(record->time_ns >= replay->to_ns && replay->to_ns != UINT64_MAX))
			break;
		if (unlikely(count % PROGRESS_STRIDE == 0))
			TRY(note_progress(replay, &progress, sink, record->time_ns));
		if (likely(record->time_ns >= replay->from_ns))
			TRY(sink->write(sink, record));
		if (counts && trace_file_tally(replay->file, sink))
			TRY(note_progress(replay, &progress, sink, record->time_ns));
	}
	return NULL;
}

struct error *replay_run(struct replay *replay, struct sink *sink)
{
	trace_file_skip(replay->file, sink->unwanted_channels, replay->from_ns);
	struct error *err = deliver(replay, sink);
	uint64_t end_ns = min_u64(trace_file_end_ns(replay->file), replay->to_ns);
	err = error_first(err, sink_finish(sink, end_ns));
	return error_first(err, error_wrap(trace_file_finish(replay->file), "%s", replay->name));
}

uint64_t replay_event_count(const struct replay *replay)
{
	return nettrace_reader_status(nettrace_input_reader(trace_file_input(replay->file)))
		->event_count;
}

bool replay_is_unclosed(const struct replay *replay)
{
	const struct nettrace_reader_status *status =
		nettrace_reader_status(nettrace_input_reader(trace_file_input(replay->file)));
	return status->segmented && !status->index_seen;
}

uint64_t replay_position_ns(const struct replay *replay)
{
	return trace_file_end_ns(replay->file) - trace_file_trace(replay->file)->start_ns;
}
