// Properties of whole files: the sink, the wrappings, replay, slices and merges.
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "collector/analysis/trace_counts.h"
#include "collector/store/combine/combine.h"
#include "collector/store/read/file.h"
#include "collector/store/replay.h"
#include "collector/store/segments.h"
#include "nettrace/blocks.h"
#include "tests/unit/made_trace.h"
#include "tests/unit/scratch_directory.h"

#define scoped_transcript scoped(transcript_deinit)
#define IDENTITY "identity.txt"

static const char *const wrappings[] = { "t.nettrace", "t.nettrace.zst", "t.nettrace.age",
					 "t.nettrace.zst.age" };

static void succeeds(struct error *err)
{
	if (err)
		fail_msg("%s", err->message);
}

static int set_up(void **state)
{
	return enter_scratch_directory(state) ?: made_identity_write(IDENTITY) != NULL;
}

static struct error *transcribe(struct replay *replay, struct transcript *transcript)
{
	transcript_init(transcript, replay_trace(replay), NULL);
	struct error *err = replay_run(replay, &transcript->sink);
	replay_close(replay);
	return err;
}

static void read_range(const char *path, uint64_t from_ns, uint64_t to_ns,
		       struct transcript *transcript)
{
	struct replay *replay;
	succeeds(replay_open(path, &(struct replay_options){ IDENTITY, true, from_ns, to_ns, true },
			     &replay));
	succeeds(transcribe(replay, transcript));
}

static struct error *read_bytes(struct span bytes, struct transcript *transcript)
{
	struct replay *replay;
	TRY(replay_open_spans(&bytes, 1, &(struct replay_options){ .identity_path = IDENTITY },
			      &replay));
	return transcribe(replay, transcript);
}

static void assert_same(const struct transcript *got, const struct transcript *wanted)
{
	assert_true(wanted->lines.count > 0);
	for (size_t i = 0; i < got->lines.count && i < wanted->lines.count; i++)
		assert_string_equal(got->lines.items[i], wanted->lines.items[i]);
	assert_int_equal(got->lines.count, wanted->lines.count);
}

static void reading_gives_back_what_was_written(void **state)
{
	for (unsigned seed = 0; seed < 8; seed++) {
		const char *path = wrappings[seed % ARRAY_SIZE(wrappings)];
		scoped_transcript struct transcript written = { 0 }, read = { 0 };
		succeeds(made_trace_write(path, "a", seed, 3000, &written));
		read_range(path, 0, 0, &read);
		assert_same(&read, &written);
	}
}

static void slice(const char *path, uint64_t from_ns, uint64_t to_ns, const char *part)
{
	struct replay *replay;
	succeeds(replay_open(path, &(struct replay_options){ IDENTITY, true, from_ns, to_ns, true },
			     &replay));
	scoped_output struct output *output = NULL;
	succeeds(output_open(part, NULL, &output));
	struct sink *sink;
	succeeds(nettrace_sink_create(replay_trace(replay), output, NULL, &sink));
	succeeds(replay_run(replay, sink));
	sink_destroy(sink);
	replay_close(replay);
}

static void slices_that_cover_a_trace_hold_each_event_once(void **state)
{
	for (unsigned seed = 0; seed < ARRAY_SIZE(wrappings); seed++) {
		scoped_transcript struct transcript written = { 0 }, parts = { 0 };
		succeeds(made_trace_write(wrappings[seed], "a", seed, 2000, &written));
		// Cuts fall on the very times of events, where ties are.
		uint64_t from_ns = 0;
		for (size_t at = 200; at < written.lines.count; at += 150 + seed * 17) {
			uint64_t to_ns =
				strtoull(written.lines.items[at], NULL, 10) - MADE_START_NS;
			slice(wrappings[seed], from_ns, to_ns, "part.nettrace");
			read_range("part.nettrace", 0, 0, &parts);
			from_ns = to_ns;
		}
		slice(wrappings[seed], from_ns, 0, "part.nettrace");
		read_range("part.nettrace", 0, 0, &parts);
		assert_same(&parts, &written);
	}
}

static uint64_t events_read_from(const char *path, uint64_t from_ns)
{
	struct nettrace_input *input;
	struct trace_file *file;
	succeeds(nettrace_input_open(path, IDENTITY, &input));
	succeeds(trace_file_open(input, false, &file));
	trace_file_skip(file, 0, MADE_START_NS + from_ns);
	while (trace_file_next(file))
		continue;
	uint64_t count = nettrace_reader_status(nettrace_input_reader(input))->event_count;
	trace_file_close(file);
	return count;
}

static void a_late_range_is_found_without_reading_the_rest(void **state)
{
	uint64_t late_ns = 18 * MADE_SEGMENT_NS;
	for (size_t i = 0; i < ARRAY_SIZE(wrappings); i++) {
		succeeds(made_trace_write(wrappings[i], "a", 1, 4000, NULL));
		assert_in_range(events_read_from(wrappings[i], late_ns), 1,
				events_read_from(wrappings[i], 0) / 5);
	}
	// Without its index, as after a crash.
	scoped_buffer struct buffer bytes = { 0 };
	read_whole_file(wrappings[0], &bytes);
	assert_int_equal(truncate(wrappings[0], (off_t)bytes.size - 100), 0);
	assert_in_range(events_read_from(wrappings[0], late_ns), 1,
			events_read_from(wrappings[0], 0) / 5);
}

static void an_unwanted_channel_is_left_out(void **state)
{
	scoped_transcript struct transcript written = { 0 }, read = { 0 };
	succeeds(made_trace_write("t.nettrace", "a", 2, 1000, &written));
	read.sink.unwanted_channels = CHANNEL_SAMPLES | CHANNEL_SCHEDULING;
	read_range("t.nettrace", 0, 0, &read);
	size_t next = 0;
	array_for_each(line, &written.lines)
		if (!strstr(*line, "Universal.Events/") && !strstr(*line, "Braid/Throttle"))
			assert_string_equal(read.lines.items[next++], *line);
	assert_int_equal(next, read.lines.count);
}

struct counter {
	struct sink sink;
	struct trace_counts counts;
	uint64_t tallied;
};

static struct error *count_one(struct sink *sink, const struct record *record)
{
	trace_counts_add(&CONTAINER_OF(sink, struct counter, sink)->counts, record);
	return NULL;
}

static void count_many(struct sink *sink, const struct record *like, uint64_t count)
{
	struct counter *counter = CONTAINER_OF(sink, struct counter, sink);
	trace_counts_add_many(&counter->counts, like, count);
	counter->tallied += count;
}

static uint64_t count_trace(const char *path, bool tally, struct buffer *told)
{
	struct replay *replay;
	succeeds(replay_open(path, NULL, &replay));
	struct counter counter = { .sink = { .write = count_one,
					     .count = tally ? count_many : NULL } };
	trace_counts_init(&counter.counts, replay_trace(replay));
	succeeds(replay_run(replay, &counter.sink));
	buffer_printf(told, "%" PRIu64 " until %" PRIu64, replay_event_count(replay),
		      replay_position_ns(replay));
	array_for_each(type, &counter.counts.types)
		buffer_printf(told, " %" PRIu64, type->count);
	array_for_each(entry, &counter.counts.processes)
		for (size_t origin = 0; origin < ORIGIN_COUNT; origin++)
			buffer_printf(told, " %u:%" PRIu64, (*entry)->process.pid,
				      (*entry)->events[origin]);
	trace_counts_deinit(&counter.counts);
	replay_close(replay);
	return counter.tallied;
}

static void tallies_add_up_to_the_records(void **state)
{
	succeeds(made_trace_write("t.nettrace", "a", 8, 4000, NULL));
	scoped_buffer struct buffer each = { 0 }, tallied = { 0 };
	count_trace("t.nettrace", false, &each);
	assert_true(count_trace("t.nettrace", true, &tallied) > 2000);
	assert_string_equal(buffer_text(&tallied), buffer_text(&each));
}

struct kept_segments {
	struct trace *trace;
	struct transcript read;
	size_t count;
};

static void save_alone(void *context, const struct nettrace_segment *segment)
{
	struct kept_segments *kept = context;
	scoped_output struct output *output = NULL;
	succeeds(output_open("alone.nettrace", NULL, &output));
	succeeds(segments_save(kept->trace, segment, 1, output, NULL));
	read_range("alone.nettrace", 0, 0, &kept->read);
	kept->count++;
}

static void every_segment_stands_alone(void **state)
{
	scoped(made_trace_deinit) struct trace trace;
	made_trace_init(&trace, "a");
	struct kept_segments kept = { .trace = &trace };
	struct sink *sink;
	succeeds(nettrace_sink_create_segmented(&trace, 0, 16 * KIB, save_alone, &kept, &sink));
	scoped_transcript struct transcript written = { 0 };
	transcript_init(&written, &trace, sink);
	succeeds(made_trace_play(&trace, 3, 2000, &written.sink));
	sink_destroy(sink);
	assert_true(kept.count >= 10);
	assert_same(&kept.read, &written);
	transcript_deinit(&kept.read);
}

static void merging_keeps_every_event_with_its_own_host(void **state)
{
	const struct combine_source sources[] = { { .path = "a.nettrace" },
						  { .path = "b.nettrace.zst" } };
	static const char *const hosts[] = { "a", "b" };
	struct transcript written[2] = { 0 };
	for (unsigned i = 0; i < 2; i++)
		succeeds(made_trace_write(sources[i].path, hosts[i], i, 2000, &written[i]));
	struct combine *combine;
	succeeds(combine_open(sources, 2, &(struct combine_options){ 0 }, &combine));
	scoped_output struct output *output = NULL;
	succeeds(output_open("both.nettrace", NULL, &output));
	struct sink *sink;
	succeeds(nettrace_sink_create(combine_trace(combine), output, NULL, &sink));
	succeeds(combine_run(combine, sink));
	sink_destroy(sink);
	combine_close(combine);
	for (unsigned i = 0; i < 2; i++) {
		scoped_transcript struct transcript read = { .original_ids = true,
							     .host = hosts[i] };
		read_range("both.nettrace", 0, 0, &read);
		size_t next = 0;
		array_for_each(line, &written[i].lines)
			if (!strstr(*line, " Braid/") || strstr(*line, " Braid/Throttle"))
				assert_string_equal(read.lines.items[next++], *line);
		assert_int_equal(next, read.lines.count);
		transcript_deinit(&written[i]);
	}
}

static void assert_starts(const struct transcript *whole, const struct transcript *part)
{
	// The batch that is cut may lack later channels, so its events are only some of the next.
	size_t at = 0;
	array_for_each(line, &part->lines) {
		while (at < whole->lines.count && strcmp(whole->lines.items[at], *line) != 0)
			at++;
		if (at++ == whole->lines.count)
			fail_msg("never written: %s", *line);
	}
}

// Every byte near both ends, where the headers and the index are, and a sample between.
static size_t next_place(size_t at, size_t size)
{
	return at + (at < 330 || at + 130 > size ? 1 : min_u64(size / 40 | 1, size - at - 129));
}

static void a_cut_is_reported_after_what_came_before(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(wrappings); i++) {
		scoped_transcript struct transcript written = { 0 };
		scoped_buffer struct buffer bytes = { 0 };
		succeeds(made_trace_write(wrappings[i], "a", 4, 40, &written));
		read_whole_file(wrappings[i], &bytes);
		for (size_t size = 0; size < bytes.size; size = next_place(size, bytes.size)) {
			scoped_transcript struct transcript read = { 0 };
			struct error *err = read_bytes((struct span){ bytes.data, size }, &read);
			// Only a seek table is missing then.
			if (!err)
				assert_same(&read, &written);
			assert_true(err || i == 1);
			assert_starts(&written, &read);
			error_free(err);
		}
	}
}

static void a_flipped_byte_is_reported_or_harmless(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(wrappings); i++) {
		scoped_transcript struct transcript written = { 0 };
		scoped_buffer struct buffer bytes = { 0 };
		succeeds(made_trace_write(wrappings[i], "a", 5, 40, &written));
		read_whole_file(wrappings[i], &bytes);
		for (size_t at = 0; at < bytes.size; at = next_place(at, bytes.size)) {
			scoped_transcript struct transcript read = { 0 };
			bytes.data[at] ^= 1 << at % 8;
			struct error *err = read_bytes(buffer_span(&bytes), &read);
			bytes.data[at] ^= 1 << at % 8;
			// zstd has bits that change nothing, and the seek table is not needed here.
			bool harmless = i == 1;
			if (!err && !harmless)
				fail_msg("%s: a flip at %zu of %zu passed", wrappings[i], at,
					 bytes.size);
			if (!err)
				assert_same(&read, &written);
			error_free(err);
		}
	}
}

static void reading_goes_on_behind_damage(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(wrappings); i++) {
		scoped_transcript struct transcript written = { 0 };
		scoped_buffer struct buffer bytes = { 0 };
		succeeds(made_trace_write(wrappings[i], "a", 6, 8000, &written));
		read_whole_file(wrappings[i], &bytes);
		for (size_t at = bytes.size / 4; at < bytes.size / 2; at += bytes.size / 13) {
			scoped_transcript struct transcript read = { 0 };
			bytes.data[at] ^= 0xff;
			struct error *err = read_bytes(buffer_span(&bytes), &read);
			bytes.data[at] ^= 0xff;
			assert_true(err && err->kind == ERROR_DAMAGED &&
				    strstr(err->message, "offset"));
			assert_true(read.lines.count > written.lines.count * 3 / 4);
			assert_string_equal(read.lines.items[read.lines.count - 1],
					    written.lines.items[written.lines.count - 1]);
			error_free(err);
		}
	}
}

static void a_later_layout_is_refused_by_name(void **state)
{
	scoped_buffer struct buffer bytes = { 0 };
	succeeds(made_trace_write("t.nettrace", "a", 7, 10, NULL));
	read_whole_file("t.nettrace", &bytes);
	uint8_t *key = memmem(bytes.data, bytes.size, LAYOUT_KEY, strlen(LAYOUT_KEY));
	key[strlen(LAYOUT_KEY) + 1] = '9';
	uint8_t *checksum = (uint8_t *)memmem(bytes.data, bytes.size, BATCH_MAGIC, MAGIC_SIZE) -
			    BLOCK_HEADER_SIZE - sizeof(uint32_t);
	struct span sealed = { bytes.data, (size_t)(checksum - bytes.data) - BLOCK_HEADER_SIZE };
	memcpy(checksum, &(uint32_t){ htole32(block_checksum(sealed)) }, sizeof(uint32_t));
	scoped_transcript struct transcript read = { 0 };
	struct error *err = read_bytes(buffer_span(&bytes), &read);
	assert_true(err && err->kind == ERROR_FAILED && strstr(err->message, "layout '9'"));
	error_free(err);
}

static struct error *count_named(struct sink *sink, const struct record *record)
{
	struct transcript *transcript = CONTAINER_OF(sink, struct transcript, sink);
	struct model *model = transcript->trace->model;
	const struct symbol *symbol =
		record->frame_count
			? model_resolve(model, model_process(model, record->pid), record->frames[0])
				  .symbol
			: NULL;
	if (symbol)
		*array_add(&transcript->lines) = must_strdup(symbol->name);
	return NULL;
}

static void a_name_learnt_at_the_end_reaches_earlier_samples(void **state)
{
	scoped(made_trace_deinit) struct trace trace;
	made_trace_init(&trace, "a");
	trace.live = true;
	scoped_output struct output *output = NULL;
	succeeds(output_open("late.nettrace", NULL, &output));
	struct sink *sink;
	succeeds(nettrace_sink_create(&trace, output, NULL, &sink));
	scoped_buffer struct buffer payload = { 0 };
	struct record record =
		builtin_record(RECORD_SESSION, MADE_START_NS, 7, 7,
			       &(struct session_info){ .kinds = span_of("stream") }, &payload);
	model_apply(trace.model, &record);
	record = builtin_record(RECORD_CPU_SAMPLE, MADE_START_NS, 7, 7, &(struct cpu_sample){ 1 },
				&payload);
	record.frames = &(uint64_t){ 0x5000 };
	record.frame_count = 1;
	succeeds(sink->write(sink, &record));
	succeeds(sink->advance(sink, MADE_START_NS + 60 * NS_PER_S));
	model_add_symbol(trace.model, model_process(trace.model, 7), 0x5000, 9, span_of("A.B()"),
			 span_of("M"), span_of("Tier0"));
	succeeds(sink->finish(sink, MADE_START_NS + 60 * NS_PER_S));
	sink_destroy(sink);

	struct replay *replay;
	succeeds(replay_open("late.nettrace", &(struct replay_options){ .need_names = true },
			     &replay));
	scoped_transcript struct transcript read = { .sink.write = count_named,
						     .trace = replay_trace(replay) };
	succeeds(replay_run(replay, &read.sink));
	replay_close(replay);
	assert_int_equal(read.lines.count, 1);
	assert_string_equal(read.lines.items[0], "A.B()");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reading_gives_back_what_was_written),
		cmocka_unit_test(slices_that_cover_a_trace_hold_each_event_once),
		cmocka_unit_test(a_late_range_is_found_without_reading_the_rest),
		cmocka_unit_test(an_unwanted_channel_is_left_out),
		cmocka_unit_test(tallies_add_up_to_the_records),
		cmocka_unit_test(every_segment_stands_alone),
		cmocka_unit_test(merging_keeps_every_event_with_its_own_host),
		cmocka_unit_test(a_cut_is_reported_after_what_came_before),
		cmocka_unit_test(a_flipped_byte_is_reported_or_harmless),
		cmocka_unit_test(reading_goes_on_behind_damage),
		cmocka_unit_test(a_later_layout_is_refused_by_name),
		cmocka_unit_test(a_name_learnt_at_the_end_reaches_earlier_samples),
	};
	return cmocka_run_group_tests(tests, set_up, leave_scratch_directory);
}
