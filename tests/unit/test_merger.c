#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "collector/base/memory.h"
#include "collector/merge/merger.h"

#define WAIT_NS (10 * NS_PER_S)

struct tally {
	uint64_t delivered, lost, last_ns, sum;
	char reason[16];
};

static struct merger *create(size_t budget, const char *spill_directory)
{
	return merger_create(&(struct merger_options){ .memory_budget = budget,
						       .max_wait_ns = WAIT_NS,
						       .spill_directory = spill_directory });
}

static struct merger_input *add(struct merger *merger, enum input_priority priority)
{
	return merger_add_input(merger, "test", 0, priority, 0);
}

// The frames and the payload repeat the time, so that a mix-up shows.
static void push(struct merger_input *input, uint64_t time_ns, size_t words)
{
	uint64_t data[64];
	for (size_t i = 0; i < words; i++)
		data[i] = time_ns;
	merger_push(input, &(struct record){ .time_ns = time_ns,
					     .schema = builtin_schema(RECORD_CPU_SAMPLE),
					     .frame_count = words / 2,
					     .frames = data,
					     .payload = { (uint8_t *)data, words * 8 } });
}

static void consume(struct merger *merger, struct tally *tally)
{
	for (const struct record *record; (record = merger_next(merger));) {
		assert_true(record->time_ns >= tally->last_ns);
		tally->last_ns = record->time_ns;
		struct loss loss;
		if (record_kind(record) == RECORD_LOSS) {
			assert_true(builtin_decode(record, &loss));
			tally->lost += loss.count;
			snprintf(tally->reason, sizeof(tally->reason), "%.*s",
				 SPAN_ARGS(loss.reason));
			continue;
		}
		for (size_t i = 0; i < record->frame_count; i++)
			assert_int_equal(record->frames[i], record->time_ns);
		for (struct cursor c = record_cursor(record); cursor_left(&c);)
			assert_int_equal(cursor_le64(&c), record->time_ns);
		tally->delivered++;
		tally->sum += record->time_ns;
	}
}

static void collect(struct merger *merger, uint64_t now_ns, struct tally *tally)
{
	merger_collect(merger, now_ns, 0);
	consume(merger, tally);
}

static void finish(struct merger *merger, struct tally *tally)
{
	merger_collect_all(merger);
	consume(merger, tally);
	merger_destroy(merger);
}

static void unsorted_inputs_come_out_once_and_in_order(void **state)
{
	for (unsigned seed = 1; seed <= 10; seed++) {
		unsigned random = seed;
		struct merger *merger = create(64 * MIB, NULL);
		struct merger_input *inputs[7];
		uint64_t watermarks[7] = { 0 }, pushed = 0, sum = 0;
		for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
			inputs[i] = add(merger, INPUT_VERBOSE);
		struct tally tally = { 0 };
		for (unsigned step = 0; step < 200; step++) {
			size_t i = rand_r(&random) % ARRAY_SIZE(inputs);
			for (int n = rand_r(&random) % 300; n > 0; n--, pushed++) {
				uint64_t time_ns = watermarks[i] + rand_r(&random) % 5000;
				push(inputs[i], time_ns, rand_r(&random) % 64);
				sum += time_ns;
			}
			merger_publish(inputs[i], watermarks[i] += rand_r(&random) % 2000);
			collect(merger, NS_PER_S, &tally);
		}
		assert_true(tally.delivered > 0 && tally.delivered < pushed);
		for (size_t i = 0; i < ARRAY_SIZE(inputs); i++)
			merger_close_input(inputs[i]);
		finish(merger, &tally);
		assert_int_equal(tally.delivered, pushed);
		assert_int_equal(tally.sum, sum);
		assert_int_equal(tally.lost, 0);
	}
}

static void equal_times_keep_their_order(void **state)
{
	struct merger *merger = create(MIB, NULL);
	struct merger_input *input = add(merger, INPUT_ESSENTIAL);
	for (uint32_t tid = 0; tid < 5000; tid++)
		merger_push_builtin(input, RECORD_THREAD_EXIT, tid % 7 ? 5 : 9, 1, tid, NULL);
	merger_close_input(input);
	merger_collect_all(merger);
	int64_t last[10] = { [5] = -1, [9] = -1 };
	size_t count = 0;
	for (const struct record *record; (record = merger_next(merger)); count++) {
		assert_true((int64_t)record->tid > last[record->time_ns]);
		last[record->time_ns] = record->tid;
	}
	assert_int_equal(count, 5000);
	merger_destroy(merger);
}

static void a_stalled_input_is_awaited_then_counted_late(void **state)
{
	struct merger *merger = create(MIB, NULL);
	struct merger_input *busy = add(merger, INPUT_VERBOSE),
			    *stalled = add(merger, INPUT_VERBOSE);
	struct tally tally = { 0 };
	push(busy, NS_PER_S, 1);
	merger_publish(busy, 20 * NS_PER_S);
	uint64_t now_ns = NS_PER_S;
	for (; now_ns <= NS_PER_S + WAIT_NS; now_ns += NS_PER_S / 2)
		collect(merger, now_ns, &tally);
	assert_int_equal(tally.delivered, 0);
	collect(merger, now_ns, &tally);
	assert_int_equal(tally.delivered, 1);

	push(stalled, 5, 1);
	push(stalled, 6, 1);
	push(stalled, 2 * NS_PER_S, 1);
	merger_close_input(stalled);
	merger_close_input(busy);
	finish(merger, &tally);
	assert_int_equal(tally.delivered, 2);
	assert_int_equal(tally.lost, 2);
	assert_string_equal(tally.reason, "late");
}

static void a_late_session_still_reaches_the_sink(void **state)
{
	struct merger *merger = create(MIB, NULL);
	struct merger_input *stalled = add(merger, INPUT_ESSENTIAL);
	for (uint64_t now_ns = NS_PER_S; now_ns < 2 * WAIT_NS; now_ns += NS_PER_S / 2)
		collect(merger, now_ns, &(struct tally){ 0 });
	uint64_t position_ns = merger_position(merger);
	assert_true(position_ns > 5);

	merger_push_builtin(stalled, RECORD_SESSION, 5, 1, 1,
			    &(struct session_info){ .kinds = span_of("stream") });
	merger_close_input(stalled);
	merger_collect_all(merger);
	const struct record *record = merger_next(merger);
	assert_int_equal(record_kind(record), RECORD_SESSION);
	assert_false(record->flags & RECORD_INTERNAL);
	assert_int_equal(record->time_ns, position_ns);
	assert_null(merger_next(merger));
	merger_destroy(merger);
}

// Collects ten times a second, and returns how far behind the merge is at the end.
static uint64_t lag_at(struct merger *merger, uint64_t *now_ns, uint64_t end_ns)
{
	while (*now_ns < end_ns)
		collect(merger, *now_ns += NS_PER_S / 10, &(struct tally){ 0 });
	return *now_ns - merger_position(merger);
}

static void a_backlog_is_awaited_while_it_moves(void **state)
{
	struct merger *merger = create(MIB, NULL);
	struct merger_input *slow = add(merger, INPUT_VERBOSE);
	uint64_t now_ns = 0;
	for (uint64_t second = 1; second <= 200; second++) {
		merger_publish(slow, second * NS_PER_S / 2);
		assert_int_equal(lag_at(merger, &now_ns, second * NS_PER_S),
				 min_u64(second * NS_PER_S / 2, 60 * NS_PER_S));
	}
	assert_int_equal(lag_at(merger, &now_ns, now_ns + WAIT_NS + NS_PER_S), WAIT_NS);
	merger_close_input(slow);
	merger_destroy(merger);
}

static uint64_t nothing_is_urgent(void *context, const struct record *record)
{
	return 0;
}

static void a_process_is_awaited_until_another_needs_the_merge(void **state)
{
	enum {
		SLOW = 7,
		OTHER = 8,
		THIRD = 9
	};
	static const struct {
		const char *name;
		uint32_t pid;
		uint64_t halted_until_s;
		struct {
			uint32_t pid;
			uint64_t until_s;
		} demands[3];
		uint64_t want_lag_ms; // At 8 s, of an input that stays at 0.
	} cases[] = {
		{ "no demand", SLOW, 0, { { 0 } }, 8000 },
		{ "its own demand", SLOW, 0, { { SLOW, 9 } }, 8000 },
		{ "another's", SLOW, 0, { { OTHER, 9 } }, 1250 },
		{ "only as far as needed", SLOW, 0, { { OTHER, 3 } }, 5000 },
		{ "behind its own", SLOW, 0, { { OTHER, 3 }, { SLOW, 9 }, { THIRD, 2 } }, 5000 },
		{ "after its own", SLOW, 0, { { SLOW, 9 }, { OTHER, 2 }, { THIRD, 4 } }, 4000 },
		{ "halted briefly", SLOW, 1, { { 0 } }, 8000 },
		{ "halted for long", SLOW, 7, { { 0 } }, 1000 },
		{ "an input of the kernel's", 0, 0, { { OTHER, 9 } }, 8000 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct merger *merger =
			merger_create(&(struct merger_options){ .memory_budget = MIB,
								.max_wait_ns = WAIT_NS,
								.urgency = nothing_is_urgent });
		struct merger_input *input =
			merger_add_input(merger, "test", cases[i].pid, INPUT_ESSENTIAL, 0);
		merger_note_halt(input, 0, cases[i].halted_until_s * NS_PER_S);
		for (size_t j = 0; j < ARRAY_SIZE(cases[i].demands); j++)
			merger_expedite(merger, cases[i].demands[j].pid,
					cases[i].demands[j].until_s * NS_PER_S);
		uint64_t now_ns = 0, lag_ms = lag_at(merger, &now_ns, 8 * NS_PER_S) / NS_PER_MS;
		if (lag_ms != cases[i].want_lag_ms)
			fail_msg("%s: %ju ms behind", cases[i].name, (uintmax_t)lag_ms);
		merger_close_input(input);
		merger_destroy(merger);
	}
}

static void the_collectors_own_stall_makes_nobody_late(void **state)
{
	struct merger *merger = create(MIB, NULL);
	struct merger_input *input = add(merger, INPUT_VERBOSE);
	struct tally tally = { 0 };
	collect(merger, NS_PER_S, &tally);
	collect(merger, 60 * NS_PER_S, &tally);
	push(input, 2 * NS_PER_S, 1);
	merger_close_input(input);
	finish(merger, &tally);
	assert_int_equal(tally.delivered, 1);
}

static void beyond_the_budget_records_are_spilled_or_counted(void **state)
{
	static const struct {
		const char *directory;
		bool loses;
	} cases[] = { { "/var/tmp", false }, { NULL, true }, { "/no/such/directory", true } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct merger *merger = create(MIB, cases[i].directory);
		struct merger_input *flood = add(merger, INPUT_VERBOSE);
		struct merger_input *essential = add(merger, INPUT_ESSENTIAL);
		struct tally tally = { 0 };
		const uint64_t count = 100000;
		for (uint64_t time_ns = 1; time_ns <= count; time_ns++) {
			push(flood, time_ns, 8);
			if (time_ns % 1000)
				continue;
			merger_push_builtin(essential, RECORD_THREAD_EXIT, count + 1, 1, 1, NULL);
			merger_publish(essential, 0);
			merger_publish(flood, time_ns);
			collect(merger, NS_PER_S, &tally);
		}
		merger_close_input(flood);
		merger_publish(essential, count + 1);
		collect(merger, NS_PER_S, &tally);
		assert_int_equal(tally.delivered + tally.lost, count);
		assert_int_equal(tally.lost > 0, cases[i].loses);

		struct tally rest = { 0 };
		merger_close_input(essential);
		finish(merger, &rest);
		assert_int_equal(rest.delivered, count / 1000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unsorted_inputs_come_out_once_and_in_order),
		cmocka_unit_test(equal_times_keep_their_order),
		cmocka_unit_test(a_stalled_input_is_awaited_then_counted_late),
		cmocka_unit_test(a_late_session_still_reaches_the_sink),
		cmocka_unit_test(a_backlog_is_awaited_while_it_moves),
		cmocka_unit_test(a_process_is_awaited_until_another_needs_the_merge),
		cmocka_unit_test(the_collectors_own_stall_makes_nobody_late),
		cmocka_unit_test(beyond_the_budget_records_are_spilled_or_counted),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
