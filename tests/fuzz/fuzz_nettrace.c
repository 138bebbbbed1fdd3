// Any bytes as a trace, replayed with names into the trace sink. Checksums would stop nearly every
// change to our own files, so one seed is ours with the marks of our layout taken out.
#include "collector/store/replay.h"
#include "nettrace/blocks.h"
#include "tests/fuzz/seeds.h"
#include "tests/unit/made_trace.h"
#include "tests/unit/v4_stream.h"

static void seed_own(const char *ending)
{
	scoped_free char *path = must_format(P_tmpdir "/braid-fuzz-%d%s", getpid(), ending);
	scoped_buffer struct buffer bytes = { 0 };
	error_free(made_trace_write(path, "a", 1, 12, NULL));
	read_whole_file(path, &bytes);
	unlink(path);
	fuzz_seed(bytes.data, bytes.size);
	uint8_t *key =
		*ending ? NULL : memmem(bytes.data, bytes.size, LAYOUT_KEY, strlen(LAYOUT_KEY));
	if (!key)
		return;
	*key = 'B';
	uint8_t *seal = memmem(bytes.data, bytes.size, "\x04\0\0\x70", BLOCK_HEADER_SIZE);
	seal[3] = 0x7f;
	fuzz_seed(bytes.data, bytes.size);
}

void fuzz_make_seeds(void)
{
	static const struct v4_event events[] = { { 1, 1, 130, true, 9 }, { 2, 3, 120, false, 0 } };
	scoped_buffer struct buffer bytes = { 0 };
	v4_begin(&bytes);
	v4_events(&bytes, events, ARRAY_SIZE(events));
	v4_sequence_point(&bytes, 200, 1, 5);
	v4_end(&bytes);
	fuzz_seed(bytes.data, bytes.size);
	seed_own("");
	seed_own(".zst");
}

static void drop_segment(void *context, const struct nettrace_segment *segment)
{
}

static struct error *drop_record(struct sink *sink, const struct record *record)
{
	return NULL;
}

static void drop_count(struct sink *sink, const struct record *like, uint64_t count)
{
}

static void only_count(struct span bytes)
{
	struct replay *replay = NULL;
	struct sink sink = { .write = drop_record, .count = drop_count };
	error_free(replay_open_spans(&bytes, 1, NULL, &replay) ?: replay_run(replay, &sink));
	replay_close(replay);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = { data, size };
	only_count(bytes);
	struct replay_options options = { .need_names = true, .from_ns = size % 2 };
	struct replay *replay = NULL;
	struct sink *sink = NULL;
	struct error *err = replay_open_spans(&bytes, 1, &options, &replay);
	if (!err)
		err = nettrace_sink_create_segmented(replay_trace(replay), 0, 0, drop_segment, NULL,
						     &sink);
	if (!err)
		err = replay_run(replay, sink);
	error_free(err);
	sink_destroy(sink);
	replay_close(replay);
	return 0;
}
