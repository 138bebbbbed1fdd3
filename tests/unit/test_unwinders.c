#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/platform/thread.h"
#include "collector/source/memory/touch_inbox.h"
#include "collector/source/stacks/output.h"
#include "collector/source/stacks/sizing.h"
#include "collector/source/stacks/spaces.h"

#define PID 4000000
#define READERS 4
#define CHANGES 20000

static void threads_and_rings_follow_the_cpus(void **state)
{
	static const struct {
		unsigned online, hz;
		bool thread_time;
		unsigned unwinders, ring_mib;
	} cases[] = {
		{ 2, 999, false, 1, 8 },     { 32, 999, false, 1, 64 },
		{ 33, 999, false, 2, 32 },   { 128, 999, false, 4, 32 },
		{ 512, 999, false, 16, 32 }, { 4096, 999, false, 32, 32 },
		{ 2, 50000, false, 1, 64 },  { 128, 19, false, 1, 8 },
		{ 512, 19, false, 4, 8 },    { 128, 19, true, 4, 32 },
		{ 512, 0, false, 1, 1 },
	};
	unsetenv("BRAID_UNWINDERS");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct recording_config config = { .cpu_sampling = cases[i].hz,
						   .frequency_hz = cases[i].hz,
						   .thread_time = cases[i].thread_time };
		struct stack_sizing got = stack_sizing_choose(&config, cases[i].online);
		if (got.unwinders != cases[i].unwinders || got.ring_size != cases[i].ring_mib * MIB)
			fail_msg("%u CPUs at %u Hz: %u threads, rings of %zu bytes",
				 cases[i].online, cases[i].hz, got.unwinders, got.ring_size);
	}
}

static void feed(struct change_feed *to, enum record_kind kind, uint64_t time_ns,
		 const void *fields)
{
	scoped_buffer struct buffer payload = { 0 };
	struct record record = builtin_record(kind, time_ns, PID, PID, fields, &payload);
	change_feed_add(to, &record);
}

static void map_code(struct change_feed *to, uint64_t time_ns, uint64_t start)
{
	feed(to, RECORD_MAPPING, time_ns,
	     &(struct mapping_info){ .start = start, .end = start + 16 });
}

static bool has_code(struct space_history *history, uint64_t time_ns, uint64_t address)
{
	space_history_take_in(history);
	space_history_advance(history, time_ns);
	const struct unwind_space *space = space_history_find(history, PID);
	return space && unwind_space_find(space, address);
}

static void a_thread_that_is_behind_still_sees_the_program_before_an_exec(void **state)
{
	struct change_feed *changes = change_feed_create(*state, 2);
	struct space_history *ahead = space_history_create(changes, 0);
	struct space_history *behind = space_history_create(changes, 1);
	map_code(changes, 30, 0x2000);
	map_code(changes, 10, 0x1000);
	feed(changes, RECORD_PROCESS, 20, &(struct process_info){ .reason = PROCESS_EXECUTED });
	feed(changes, RECORD_PROCESS_EXIT, 40, NULL);
	change_feed_publish(changes, 100);

	assert_true(has_code(ahead, 35, 0x2000) && !has_code(ahead, 35, 0x1000));
	assert_false(has_code(ahead, 45, 0x2000));
	assert_true(has_code(behind, 15, 0x1000) && !has_code(behind, 15, 0x2000));
	assert_true(has_code(behind, 35, 0x2000) && !has_code(behind, 35, 0x1000));
	space_history_destroy(ahead);
	space_history_destroy(behind);
	change_feed_destroy(changes);
}

struct reader {
	pthread_t thread;
	struct change_feed *feed;
	unsigned index;
	bool was_misled;
	struct changes changes;
};

// The change at time n is the nth.
static void *read_all(void *context)
{
	struct reader *self = context;
	for (uint64_t complete_ns = 0; complete_ns != UINT64_MAX; sched_yield()) {
		complete_ns = change_feed_read(self->feed, self->index, &self->changes);
		self->was_misled |= self->changes.count < min_u64(complete_ns, CHANGES);
	}
	return NULL;
}

static void every_reader_has_all_that_it_is_promised(void **state)
{
	struct change_feed *changes = change_feed_create(*state, READERS);
	struct reader readers[READERS];
	for (unsigned i = 0; i < READERS; i++) {
		readers[i] = (struct reader){ .feed = changes, .index = i };
		assert_null(thread_start(&readers[i].thread, "reader", read_all, &readers[i]));
	}
	for (uint64_t time_ns = 0; time_ns < CHANGES; time_ns++) {
		map_code(changes, time_ns, 0x1000);
		change_feed_publish(changes, time_ns + 1);
	}
	change_feed_publish(changes, UINT64_MAX);
	for (unsigned i = 0; i < READERS; i++) {
		pthread_join(readers[i].thread, NULL);
		assert_false(readers[i].was_misled);
		assert_int_equal(readers[i].changes.count, CHANGES);
		for (size_t n = 0; n < CHANGES; n++)
			assert_int_equal(readers[i].changes.items[n].time_ns, n);
		changes_deinit(&readers[i].changes);
	}
	change_feed_destroy(changes);
}

static void take_sample(struct stack_output *output, uint64_t time_ns, uint64_t drained_ns)
{
	stack_output_catch_up(output);
	stack_output_take(output,
			  &(struct raw_sample){ .time_ns = time_ns, .kind = RECORD_CPU_SAMPLE });
	stack_output_publish(output, drained_ns, &(struct sample_consumer){ 0 });
}

static uint64_t next_time(struct merger *merger)
{
	merger_collect(merger, 1000, 0);
	const struct record *record = merger_next(merger);
	return record ? record->time_ns : 0;
}

static void the_slowest_thread_holds_the_others_samples_back(void **state)
{
	struct source_context context = {
		.config = &(struct recording_config){ .frequency_hz = 999 },
		.start_ns = 1,
		.merger = merger_create(
			&(struct merger_options){ .memory_budget = MIB, .max_wait_ns = NS_PER_S }),
	};
	struct change_feed *changes = change_feed_create(*state, 2);
	struct stack_output *fast =
		stack_output_create(&context, &(struct stack_output_options){ .feed = changes });
	struct stack_output *slow = stack_output_create(
		&context, &(struct stack_output_options){ .feed = changes, .reader = 1 });
	change_feed_publish(changes, 100);
	take_sample(fast, 50, 90);
	assert_int_equal(next_time(context.merger), 0);
	take_sample(slow, 20, 30);
	assert_int_equal(next_time(context.merger), 20);
	assert_int_equal(next_time(context.merger), 0);
	take_sample(slow, 40, 90);
	assert_int_equal(next_time(context.merger), 40);
	assert_int_equal(next_time(context.merger), 50);
	stack_output_destroy(fast);
	stack_output_destroy(slow);
	change_feed_destroy(changes);
	merger_destroy(context.merger);
}

static void a_rule_is_worked_out_once_for_all_threads_and_one_process(void **state)
{
	struct rule_pool *pool = rule_pool_create(2);
	struct unwind_cache *first = unwind_cache_create(MIB, pool);
	struct unwind_cache *second = unwind_cache_create(MIB, pool);
	bool known;
	struct unwind_rule *rule = unwind_cache_rule(first, 3, 0x1000, &known);
	assert_false(known);
	for (rule->cfa_offset = 8; rule->cfa_offset <= 16; rule->cfa_offset += 8)
		unwind_cache_share_rule(first, 3, rule);
	assert_int_equal(unwind_cache_rule(second, 3, 0x1000, &known)->cfa_offset, 16);
	assert_true(known);
	unwind_cache_rule(second, 5, 0x1000, &known);
	assert_false(known);
	unwind_cache_destroy(first);
	unwind_cache_destroy(second);
	rule_pool_destroy(pool);
}

static void touches_from_several_threads_are_put_in_order(void **state)
{
	static const uint64_t times[] = { 30, 10, 20 };
	struct touch_inbox *inbox = touch_inbox_create();
	assert_int_equal(touch_inbox_take(inbox, PID).count, 0);
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		touch_inbox_add(inbox, PID, times[i], &(struct page_touch){ .bytes = times[i] });
	struct touch_list taken = touch_inbox_take(inbox, PID);
	assert_int_equal(taken.count, ARRAY_SIZE(times));
	for (size_t i = 0; i < taken.count; i++)
		assert_int_equal(taken.items[i].bytes, 10 * (i + 1));
	array_deinit(&taken);
	touch_inbox_destroy(inbox);
}

static int make_store(void **state)
{
	*state = module_store_create();
	return 0;
}

static int destroy_store(void **state)
{
	module_store_destroy(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(threads_and_rings_follow_the_cpus),
		cmocka_unit_test(a_thread_that_is_behind_still_sees_the_program_before_an_exec),
		cmocka_unit_test(every_reader_has_all_that_it_is_promised),
		cmocka_unit_test(the_slowest_thread_holds_the_others_samples_back),
		cmocka_unit_test(a_rule_is_worked_out_once_for_all_threads_and_one_process),
		cmocka_unit_test(touches_from_several_threads_are_put_in_order),
	};
	return cmocka_run_group_tests(tests, make_store, destroy_store);
}
