// How the flight recorder is shared out, on scripted records.
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "collector/agent/actions/snapshot_gaps.h"
#include "collector/http/json_tree.h"
#include "collector/store/flight/shares.h"
#include "collector/store/replay.h"
#include "collector/store/segments.h"
#include "tests/unit/made_trace.h"
#include "tests/unit/scratch_directory.h"

#define RING_SIZE MIB
#define WINDOW_NS (60 * NS_PER_S)
#define STEP_NS (10 * NS_PER_MS)
#define AT(second) (MADE_START_NS + (uint64_t)(second)*NS_PER_S)
#define MAX_PIDS 64
#define CODE_START 0x10000

struct bench {
	struct trace trace;
	struct flight *flight;
	const struct schema *event;
	uint64_t now_ns, told_lost;
	unsigned rates[MAX_PIDS]; // Events in a step, by pid.
	uint64_t produced[MAX_PIDS];
};

struct tally {
	struct sink sink;
	struct model *model;
	uint64_t recorded[MAX_PIDS], lost[MAX_PIDS], first[MAX_PIDS], left_cpu[MAX_PIDS];
};

static void succeeds(struct error *err)
{
	if (err)
		fail_msg("%s", err->message);
}

static void write_record(struct bench *bench, const struct record *record)
{
	struct sink *sink = flight_sink(bench->flight);
	succeeds(sink->write(sink, record));
}

static void write_builtin(struct bench *bench, enum record_kind kind, uint32_t pid,
			  const void *fields)
{
	scoped_buffer struct buffer payload = { 0 };
	struct record record = builtin_record(kind, ++bench->now_ns, pid, pid, fields, &payload);
	model_apply(bench->trace.model, &record);
	write_record(bench, &record);
}

static void on_loss(void *context, const struct loss *loss)
{
	if (span_equals(loss->source, FLIGHT_LOSS_SOURCE))
		((struct bench *)context)->told_lost += loss->count;
}

static void bench_init(struct bench *bench, uint32_t process_count)
{
	*bench = (struct bench){ .now_ns = MADE_START_NS };
	made_trace_init(&bench->trace, "a");
	bench->event = schemas_intern(
		bench->trace.schemas,
		&(struct nettrace_type){ .provider = "Test", .name = "Number", .id = 1 },
		ORIGIN_STREAM);
	succeeds(flight_create(&bench->trace,
			       &(struct flight_options){ WINDOW_NS, RING_SIZE, on_loss, bench },
			       &bench->flight));
	for (uint32_t pid = 1; pid <= process_count; pid++) {
		write_builtin(bench, RECORD_PROCESS, pid,
			      &(struct process_info){ .name = span_of("dotnet") });
		write_builtin(bench, RECORD_SESSION, pid,
			      &(struct session_info){ .kinds = span_of("stream") });
		write_builtin(bench, RECORD_THREAD_NAME, pid,
			      &(struct thread_info){ .name = span_of("main") });
		model_add_symbol(bench->trace.model, model_process(bench->trace.model, pid),
				 CODE_START, 16, span_of("Shop.Run()"), span_of("Shop"),
				 span_of("Tier0"));
	}
}

static void bench_deinit(struct bench *bench)
{
	flight_destroy(bench->flight);
	made_trace_deinit(&bench->trace);
}

static void write_event(struct bench *bench, uint32_t pid)
{
	uint64_t payload[12] = { htole64(bench->produced[pid]++) };
	write_record(bench, &(struct record){ .time_ns = ++bench->now_ns,
					      .schema = bench->event,
					      .pid = pid,
					      .tid = pid,
					      .frame_count = 1,
					      .frames = &(uint64_t){ CODE_START },
					      .payload = { (uint8_t *)payload, sizeof(payload) } });
}

static void play_until(struct bench *bench, uint64_t end_ns)
{
	struct sink *sink = flight_sink(bench->flight);
	while (bench->now_ns < end_ns) {
		for (uint32_t pid = 1; pid < MAX_PIDS; pid++)
			for (unsigned i = 0; i < bench->rates[pid]; i++)
				write_event(bench, pid);
		bench->now_ns = (bench->now_ns / STEP_NS + 1) * STEP_NS;
		succeeds(sink->advance(sink, bench->now_ns));
		assert_true(flight_usage(bench->flight).size <= RING_SIZE);
	}
}

static struct error *count_record(struct sink *sink, const struct record *record)
{
	struct tally *tally = CONTAINER_OF(sink, struct tally, sink);
	enum record_kind kind = record_kind(record);
	struct context_switch change;
	struct loss loss;
	if (kind == RECORD_OTHER) {
		struct cursor c = record_cursor(record);
		if (!tally->recorded[record->pid]++)
			tally->first[record->pid] = cursor_le64(&c);
		struct frame frame = model_resolve(
			tally->model, model_process(tally->model, record->pid), record->frames[0]);
		assert_string_equal(frame.symbol ? frame.symbol->name : "", "Shop.Run()");
	} else if (kind == RECORD_LOSS && builtin_decode(record, &loss)) {
		assert_true(span_equals(loss.reason, FLIGHT_LOSS_REASON));
		if (span_equals(loss.source, FLIGHT_LOSS_SOURCE))
			tally->lost[record->pid] += loss.count;
	} else if (kind == RECORD_TARGET_SWITCH || kind == RECORD_OTHER_SWITCH) {
		builtin_decode(record, &change);
		tally->left_cpu[change.previous_tid]++;
	}
	return NULL;
}

static json_t *summary_of(struct bench *bench, const struct flight_hold *hold,
			  const struct flight_claim *cause, uint64_t until_ns)
{
	scoped(snapshot_extent_deinit) struct snapshot_extent extent = { .cause = cause,
									 .until_ns = until_ns };
	succeeds(snapshot_describe(&bench->trace, WINDOW_NS, hold,
				   (struct snapshot_extent *[]){ &extent }, 1));
	scoped_buffer struct buffer text = { 0 };
	struct json json = { .out = &text, .style = JSON_INDENTED };
	json_open(&json, NULL, '{');
	snapshot_extent_put_json(&json, &extent);
	scoped_buffer struct buffer lack = { 0 };
	snapshot_append_lack(&lack, &extent);
	json_put_text(&json, "lack", buffer_text(&lack));
	json_close(&json, "}");
	return must(json_loads(buffer_text(&text), 0, NULL));
}

// Ends the recording. Returns the summary of a snapshot of that cause, and counts its records.
static json_t *take_snapshot(struct bench *bench, const struct flight_claim *cause,
			     struct tally *tally)
{
	struct sink *sink = flight_sink(bench->flight);
	succeeds(sink->finish(sink, bench->now_ns));
	scoped(flight_release) struct flight_hold hold =
		flight_hold(bench->flight, cause->to_ns, 0);
	scoped_output struct output *output = NULL;
	succeeds(output_open("t.nettrace", NULL, &output));
	succeeds(segments_save(&bench->trace, hold.segments, hold.count, output, NULL));
	struct replay *replay;
	succeeds(
		replay_open("t.nettrace", &(struct replay_options){ .need_names = true }, &replay));
	*tally = (struct tally){ .sink.write = count_record, .model = replay_trace(replay)->model };
	succeeds(replay_run(replay, &tally->sink));
	replay_close(replay);
	return summary_of(bench, &hold, cause, bench->now_ns);
}

static bool holds_cause(const json_t *summary)
{
	return json_is_true(json_object_get(summary, "holds_cause"));
}

static const char *first_gap(const json_t *summary)
{
	return json_member_text(json_array_get(json_object_get(summary, "missing"), 0), "reason");
}

static void floods_cost_a_quiet_process_nothing_and_all_is_counted(void **state)
{
	for (unsigned seed = 1; seed <= 6; seed++) {
		unsigned random = seed;
		uint32_t floods = seed * 2 - 1;
		scoped(bench_deinit) struct bench bench;
		bench_init(&bench, floods + 1);
		for (unsigned second = 1; second <= 20; second++) {
			write_event(&bench, 1);
			for (uint32_t pid = 2; pid <= floods + 1; pid++)
				bench.rates[pid] = (unsigned)rand_r(&random) % (60 / floods);
			play_until(&bench, AT(second));
		}
		struct tally tally;
		scoped_json json_t *summary =
			take_snapshot(&bench, &(struct flight_claim){ 1, AT(19), AT(19) }, &tally);
		uint64_t lost = 0;
		for (uint32_t pid = 1; pid <= floods + 1; pid++) {
			if (tally.recorded[pid] + tally.lost[pid] != bench.produced[pid] ||
			    !tally.lost[pid] != (pid == 1))
				fail_msg("seed %u, pid %u: %" PRIu64 " + %" PRIu64 " of %" PRIu64,
					 seed, pid, tally.recorded[pid], tally.lost[pid],
					 bench.produced[pid]);
			lost += tally.lost[pid];
		}
		assert_int_equal(bench.told_lost, lost);
		assert_true(holds_cause(summary));
		assert_string_equal(first_gap(summary), "");
	}
}

static void a_lone_process_has_the_whole_ring_for_its_newest_events(void **state)
{
	scoped(bench_deinit) struct bench bench;
	bench_init(&bench, 1);
	bench.rates[1] = 50;
	play_until(&bench, AT(10));
	assert_true(flight_usage(bench.flight).size > RING_SIZE / 8 * 7 - KIB * 8);
	assert_true(flight_usage(bench.flight).whole_ns < 3 * NS_PER_S);
	struct tally tally;
	scoped_json json_t *summary =
		take_snapshot(&bench, &(struct flight_claim){ 1, AT(2), AT(2) }, &tally);
	assert_int_equal(tally.first[1], tally.lost[1]);
	assert_int_equal(tally.first[1] + tally.recorded[1], bench.produced[1]);
	assert_false(holds_cause(summary)); // Nobody claimed it.
	assert_non_null(strstr(json_member_text(summary, "lack"), "its cause, and "));
}

static void a_claim_keeps_its_cause_and_what_came_before(void **state)
{
	static const struct {
		const char *name;
		uint32_t processes;
		unsigned rate, until_second;
		const char *gap;
	} cases[] = {
		{ "under its own flood", 1, 50, 12, "over_share" },
		{ "in a crowd of equals", 40, 1, 12, "over_share" },
		{ "for longer than the window", 1, 1, 80, "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(bench_deinit) struct bench bench;
		bench_init(&bench, cases[i].processes);
		for (uint32_t pid = 1; pid <= cases[i].processes; pid++)
			bench.rates[pid] = cases[i].rate;
		play_until(&bench, AT(4) - 300 * NS_PER_MS);
		uint64_t just_before = bench.produced[1];
		play_until(&bench, AT(4));
		struct flight_claim claim = { 1, AT(4) - STEP_NS, AT(4) };
		flight_add_claim(bench.flight, &claim);
		play_until(&bench, AT(cases[i].until_second));
		struct tally tally;
		scoped_json json_t *summary = take_snapshot(&bench, &claim, &tally);
		if (!holds_cause(summary) || tally.first[1] > just_before ||
		    strcmp(first_gap(summary), cases[i].gap) != 0)
			fail_msg("%s: from event %" PRIu64 ": %s", cases[i].name, tally.first[1],
				 json_dumps(summary, 0));
	}
}

// It holds most of the ring, but only the segment of its cause is worth thinning.
static void the_oldest_history_goes_before_a_cause(void **state)
{
	scoped(bench_deinit) struct bench bench;
	bench_init(&bench, 16);
	for (uint32_t pid = 1; pid <= 16; pid++)
		bench.rates[pid] = pid == 1 ? 3 : 2;
	play_until(&bench, AT(6));
	bench.rates[1] = 60;
	play_until(&bench, AT(6) + 5 * STEP_NS);
	bench.rates[1] = 3;
	struct flight_claim claim = { 1, AT(6), bench.now_ns };
	flight_add_claim(bench.flight, &claim);
	play_until(&bench, AT(7));
	struct tally tally;
	scoped_json json_t *summary = take_snapshot(&bench, &claim, &tally);
	if (!holds_cause(summary))
		fail_msg("%s", json_dumps(summary, 0));
}

static void a_cause_beyond_the_window_is_said_to_be_missing(void **state)
{
	scoped(bench_deinit) struct bench bench;
	bench_init(&bench, 1);
	bench.rates[1] = 1;
	play_until(&bench, AT(80));
	struct tally tally;
	scoped_json json_t *summary =
		take_snapshot(&bench, &(struct flight_claim){ 1, AT(1), AT(79) }, &tally);
	assert_false(holds_cause(summary));
	assert_string_equal(first_gap(summary), "ring_full");
}

static void a_recording_that_is_stuck_is_said_to_be_behind(void **state)
{
	scoped(bench_deinit) struct bench bench;
	bench_init(&bench, 1);
	bench.rates[1] = 1;
	play_until(&bench, AT(10));
	struct flight_claim cause = { 1, AT(9), AT(9) }; // Still in the open segment.
	scoped(flight_release) struct flight_hold hold = flight_hold(bench.flight, AT(9), 0);
	scoped_json json_t *summary = summary_of(&bench, &hold, &cause, AT(9));
	assert_false(holds_cause(summary));
	assert_string_equal(first_gap(summary), "behind");
}

static void storms_of_switches_and_forks_leave_a_process_its_own_switches(void **state)
{
	scoped(bench_deinit) struct bench bench;
	bench_init(&bench, 2);
	for (uint32_t step = 1; step <= 300; step++) {
		write_event(&bench, 1);
		write_builtin(&bench, RECORD_TARGET_SWITCH, 2,
			      &(struct context_switch){ .previous_tid = 1 });
		for (unsigned i = 0; i < 400; i++) {
			write_builtin(&bench, RECORD_OTHER_SWITCH, 0,
				      &(struct context_switch){ .previous_tid = 2 });
			write_builtin(&bench, RECORD_TARGET_SWITCH, 2,
				      &(struct context_switch){ 0 });
		}
		for (uint32_t pid = step * 100; pid < step * 100 + 30; pid++) {
			write_builtin(&bench, RECORD_PROCESS, pid,
				      &(struct process_info){ .reason = PROCESS_FORKED });
			write_builtin(&bench, RECORD_PROCESS_EXIT, pid, NULL);
		}
		play_until(&bench, MADE_START_NS + (uint64_t)step * 5 * STEP_NS);
	}
	struct tally tally;
	json_decref(take_snapshot(&bench, &(struct flight_claim){ 1, AT(15), AT(15) }, &tally));
	assert_int_equal(tally.recorded[1], 300);
	assert_int_equal(tally.left_cpu[1], 300);
	assert_true(tally.left_cpu[2] < 300 * 400 / 2);
}

static void a_resized_ring_keeps_what_fits_and_then_holds_the_new_bounds(void **state)
{
	struct bench bench;
	bench_init(&bench, 1);
	bench.rates[1] = 1;
	play_until(&bench, AT(30));
	uint64_t before_ns = flight_usage(bench.flight).whole_ns;
	flight_resize(bench.flight, 8 * NS_PER_S, RING_SIZE);
	play_until(&bench, AT(45));
	assert_true(before_ns > 20 * NS_PER_S);
	assert_in_range(flight_usage(bench.flight).whole_ns, 8 * NS_PER_S, 10 * NS_PER_S);

	flight_resize(bench.flight, WINDOW_NS, RING_SIZE);
	play_until(&bench, AT(65));
	assert_true(flight_usage(bench.flight).whole_ns > 20 * NS_PER_S);
	assert_true(flight_usage(bench.flight).size > RING_SIZE / 8);

	flight_resize(bench.flight, WINDOW_NS, RING_SIZE / 8);
	play_until(&bench, bench.now_ns + STEP_NS);
	assert_in_range(flight_usage(bench.flight).size, RING_SIZE / 32, RING_SIZE / 8);
	bench_deinit(&bench);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(floods_cost_a_quiet_process_nothing_and_all_is_counted),
		cmocka_unit_test(a_lone_process_has_the_whole_ring_for_its_newest_events),
		cmocka_unit_test(a_resized_ring_keeps_what_fits_and_then_holds_the_new_bounds),
		cmocka_unit_test(a_claim_keeps_its_cause_and_what_came_before),
		cmocka_unit_test(the_oldest_history_goes_before_a_cause),
		cmocka_unit_test(a_cause_beyond_the_window_is_said_to_be_missing),
		cmocka_unit_test(a_recording_that_is_stuck_is_said_to_be_behind),
		cmocka_unit_test(storms_of_switches_and_forks_leave_a_process_its_own_switches),
	};
	return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
