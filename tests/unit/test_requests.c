// The analysis of requests, on scripted records.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/clr/events.h"
#include "tests/unit/request_script.h"

enum {
	A = 101,
	B,
	C,
	ENGINE,
	NEIGHBOUR = 600,
};

#define FIRST ACTIVITY(1, 0)
#define SECOND ACTIVITY(2, 0)
#define CALL ACTIVITY(1, 1)
#define MS UINT64_C(1000)
#define event script_request_event

static void destroy_indirect(struct script **script)
{
	script_destroy(*script);
}

#define SCRIPT(scheduling) \
	scoped(destroy_indirect) struct script *s = request_script_create(scheduling, false)

static void start(struct script *s, uint64_t us, uint32_t tid, uint32_t activity, const char *path)
{
	script_take_up(s, us, tid, activity);
	event(s, us, tid, activity, SERVER_START, "ss", "GET", path);
}

static void stop(struct script *s, uint64_t us, uint32_t tid, uint32_t activity)
{
	script_take_up(s, us, tid, 0);
	event(s, us, tid, activity, SERVER_STOP, "");
}

static void start_call(struct script *s, uint64_t us, uint32_t tid, uint32_t activity)
{
	script_take_up(s, us, tid, activity);
	event(s, us, tid, activity, HTTP_START, "ssis", "http", "tax", 80, "/rates/7?x");
}

// The pool runs an item on a thread.
static void dispatch(struct script *s, uint64_t queued_us, uint32_t by, uint64_t us, uint32_t tid)
{
	event(s, queued_us, by, 0, POOL_ENQUEUE, "l", (unsigned)queued_us);
	event(s, us, tid, 0, POOL_DEQUEUE, "l", (unsigned)queued_us);
}

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static uint64_t number(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const json_t *culprit(const json_t *request, size_t index)
{
	return json_array_get(json_object_get(request, "culprits"), index);
}

// As in "cpu 10, http 80", in milliseconds.
static void assert_split(const json_t *request, const char *wanted)
{
	scoped_buffer struct buffer out = { 0 };
	const char *cause;
	json_t *ns;
	json_object_foreach(json_object_get(request, "causes_ns"), cause, ns)
		if (json_integer_value(ns))
			buffer_printf(&out, "%s%s %g", out.size ? ", " : "", cause,
				      (double)json_integer_value(ns) / NS_PER_MS);
	assert_string_equal(buffer_text(&out), wanted);
}

static void a_thread_s_time_is_split_by_what_the_scheduler_saw(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	script_builtin(s, 1, RECORD_PROCESS, NEIGHBOUR,
		       &(struct process_info){ .name = span_of("indexer") });
	script_builtin(s, 1, RECORD_CGROUP, 0, &(struct cgroup_info){ 9, 20, 100, span_of("/a") });
	script_switch(s, 500, (struct script_switch){ .to = A });
	start(s, 1 * MS, A, FIRST, "/cart/7");
	script_builtin(s, 11 * MS, RECORD_STALL, A,
		       &(struct stall){ 0, 4 * NS_PER_MS, 3 * NS_PER_MS, 1 });
	script_switch(s, 21 * MS,
		      (struct script_switch){ .to = NEIGHBOUR, .leaving = THREAD_IO_WAIT });
	script_switch(s, 191 * MS, (struct script_switch){ .to = A, .woken_us = 71 * MS });
	script_builtin(s, 191 * MS, RECORD_THROTTLE, A, &(struct throttle){ 0, 30 * NS_PER_MS, 9 });
	stop(s, 201 * MS, A, FIRST);
	const json_t *request = script_finish(s);
	assert_split(request, "cpu 27, throttled 30, run_queue 90, disk 50, page_faults 3");
	assert_string_equal(text(request, "route"), "/cart/{id}");
	assert_string_equal(
		text(request, "sentence"),
		"GET /cart/7  200 ms: 45% waiting for a CPU held by indexer (600); 25% "
		"waiting for storage; 15% throttled by the 0.2-CPU limit of /a; 14% computing");
}

static void a_call_s_phases_are_told_apart_and_the_pool_s_wait_from_it(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	start(s, 0 * MS + 1, A, FIRST, "/");
	start_call(s, 10 * MS + 1, A, CALL);
	script_take_up(s, 10 * MS + 1, A, 0);
	const enum request_event steps[] = { CONNECT_START, DNS_START, DNS_STOP,
					     CONNECT_STOP,  TLS_START, TLS_STOP };
	const uint64_t at_ms[] = { 12, 13, 20, 25, 25, 45 };
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		event(s, at_ms[i] * MS + 1, B, CALL, steps[i], "");
	event(s, 50 * MS + 1, B, CALL, HTTP_LEFT_QUEUE, "d", 40.0);
	dispatch(s, 100 * MS + 1, ENGINE, 130 * MS + 1, B);
	script_take_up(s, 130 * MS + 1, B, CALL);
	event(s, 131 * MS + 1, B, CALL, HTTP_STOP, "");
	stop(s, 135 * MS + 1, B, FIRST);
	const json_t *request = script_finish(s), *call = culprit(request, 0);
	assert_split(request, "cpu 15, thread_pool 30, http 90");
	assert_string_equal(text(call, "name"), "tax:80/rates/{id}");
	scoped_free char *phases = json_dumps(json_object_get(call, "phases_ns"), JSON_COMPACT);
	assert_string_equal(phases, "{\"dns\":7000000,\"connect\":6000000,\"tls\":20000000,"
				    "\"connection_wait\":7000000}");
}

static void of_a_timer_a_call_and_a_task_only_the_last_counts(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	start(s, 1 * MS, A, FIRST, "/");
	start_call(s, 1 * MS, A, CALL);
	script_take_up(s, 1 * MS, A, FIRST);
	event(s, 2 * MS, A, FIRST, TIMER_SET, "lisii", 77, 1, "", 1, 200);
	event(s, 2 * MS, A, FIRST, OPERATION_BEGIN, "is", 5, "Async: <Linger>d__3");
	dispatch(s, 3 * MS, A, 3 * MS, B);
	script_take_up(s, 3 * MS, B, FIRST);
	script_take_up(s, 4 * MS, A, 0);
	script_take_up(s, 50 * MS, C, CALL);
	event(s, 51 * MS, C, CALL, HTTP_STOP, "");
	script_take_up(s, 52 * MS, C, 0);
	script_take_up(s, 150 * MS, B, 0);
	// The timer's item was queued for an earlier timer.
	dispatch(s, 180 * MS, ENGINE, 210 * MS, A);
	event(s, 210 * MS, A, 0, TIMER_FIRED, "l", 77);
	script_take_up(s, 210 * MS, A, FIRST);
	event(s, 210 * MS, A, FIRST, OPERATION_END, "i", 5);
	stop(s, 211 * MS, A, FIRST);
	const json_t *request = script_finish(s);
	assert_split(request, "cpu 2, thread_pool 8, await 200");
	assert_string_equal(text(request, "sentence"),
			    "GET /  210 ms: 95% awaiting a timer in Linger");
}

static void a_thread_that_blocks_on_its_own_task_gives_way_to_it(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	script_switch(s, 500, (struct script_switch){ .to = A });
	start(s, 1 * MS, A, FIRST, "/");
	event(s, 2 * MS, A, FIRST, POOL_ENQUEUE, "l", 1);
	script_switch(s, 3 * MS, (struct script_switch){ .leaving = THREAD_SLEEPING });
	event(s, 10 * MS, B, 0, POOL_DEQUEUE, "l", 1);
	script_take_up(s, 10 * MS, B, FIRST);
	script_switch(s, 100 * MS,
		      (struct script_switch){ .to = A, .woken_us = 100 * MS, .waker = B });
	stop(s, 101 * MS, A, FIRST);
	assert_split(script_finish(s), "cpu 92, thread_pool 8");
}

static void the_wait_before_the_start_counts_and_says_what_is_estimated(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	event(s, 1, A, 0, POOL_DEQUEUE, "l", 9);
	script_switch(s, 10 * MS, (struct script_switch){ .to = ENGINE, .woken_us = 10 * MS });
	event(s, 10 * MS, ENGINE, 0, POOL_ENQUEUE, "l", 1);
	// It may have added this request's socket to the item at any time until now.
	script_switch(s, 40 * MS, (struct script_switch){ .leaving = THREAD_SLEEPING });
	event(s, 100 * MS, A, 0, POOL_DEQUEUE, "l", 1);
	dispatch(s, 100 * MS, A, 120 * MS, B);
	start(s, 120 * MS, B, FIRST, "/");
	stop(s, 121 * MS, B, FIRST);
	// The next on the connection did not wait for that item.
	start(s, 122 * MS, B, SECOND, "/");
	stop(s, 123 * MS, B, SECOND);
	assert_split(script_finish(s), "cpu 1, thread_pool 110");
	assert_int_equal(number(json_array_get(s->lines, 0), "before_start_ns"), 110 * NS_PER_MS);
	assert_int_equal(number(json_array_get(s->lines, 0), "estimated_ns"), 30 * NS_PER_MS);
	assert_split(json_array_get(s->lines, 1), "cpu 1");
}

static void behind_a_backlog_requests_are_matched_with_the_wakings_that_brought_them(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	event(s, 1, A, 0, POOL_DEQUEUE, "l", 9);
	for (uint64_t us = 100 * MS; us <= 300 * MS; us += 100 * MS) {
		script_switch(s, us, (struct script_switch){ .to = ENGINE, .woken_us = us });
		if (us == 100 * MS)
			event(s, us, ENGINE, 0, POOL_ENQUEUE, "l", 1);
		script_switch(s, us, (struct script_switch){ .leaving = THREAD_SLEEPING });
	}
	event(s, 1000 * MS, A, 0, POOL_DEQUEUE, "l", 1);
	for (unsigned i = 1; i <= 3; i++) {
		event(s, 1000 * MS, A, 0, POOL_ENQUEUE, "l", 10 + i);
		event(s, 1000 * MS, B, 0, POOL_DEQUEUE, "l", 10 + i);
		start(s, 1000 * MS, B, ACTIVITY(i, 0), "/");
		stop(s, 1000 * MS, B, ACTIVITY(i, 0));
	}
	assert_split(script_finish(s), "thread_pool 900");
	assert_int_equal(number(json_array_get(s->lines, 0), "estimated_ns"), 200 * NS_PER_MS);
	assert_non_null(strstr(text(json_array_get(s->lines, 0), "sentence"), "estimated"));
	assert_split(json_array_get(s->lines, 1), "thread_pool 800");
	assert_split(json_array_get(s->lines, 2), "thread_pool 700");
	assert_int_equal(number(json_array_get(s->lines, 2), "estimated_ns"), 0);
}

static void a_lock_s_holder_is_who_woke_the_waiter_if_the_runtime_does_not_say(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	script_builtin(s, 1, RECORD_CONFIG, 0,
		       &(struct config_info){ .sample_period_ns = NS_PER_MS, SCHEDULING_FULL });
	script_builtin(s, 1, RECORD_CODE, SCRIPT_PID,
		       &(struct code_info){ 0, 0x1000, 16, span_of("Shop"),
					    .name = span_of("Stock.Recount(int32)") });
	start(s, 1 * MS, A, FIRST, "/");
	script_switch(s, 1 * MS, (struct script_switch){ .to = A });
	script_event(s, 2 * MS, A, CLR_CONTENTION_START, 0, 1, 0, 0, 0, 0, 0);
	script_switch(s, 2 * MS, (struct script_switch){ .to = B, .leaving = THREAD_SLEEPING });
	script_sample(s, 50 * MS, B, 0x1004);
	script_switch(s, 95 * MS,
		      (struct script_switch){ .to = A, .woken_us = 92 * MS, .waker = B });
	script_event(s, 95 * MS, A, CLR_CONTENTION_STOP, 0);
	stop(s, 96 * MS, A, FIRST);
	const json_t *request = script_finish(s);
	assert_split(request, "cpu 2, run_queue 3, lock 90");
	assert_string_equal(text(culprit(request, 0), "name"), "Stock.Recount(int32)");
	assert_int_equal(number(culprit(request, 0), "tid"), B);
}

static void a_pause_counts_only_if_it_held_the_request_up(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	for (uint32_t i = 1; i <= 2; i++) {
		start(s, i * MS, A, ACTIVITY(i, 0), "/");
		event(s, i * MS, A, 0, TIMER_SET, "lisii", i, 1, "", 1, i == 1 ? 50 : 200);
		script_take_up(s, i * MS, A, 0);
	}
	script_event(s, 20 * MS, B, CLR_GC_SUSPEND_BEGIN, 1, 0);
	script_event(s, 120 * MS, B, CLR_GC_RESTART_END, 0);
	for (uint32_t i = 1; i <= 2; i++) {
		uint64_t us = i == 1 ? 120 * MS : 202 * MS;
		dispatch(s, us, ENGINE, us, A);
		event(s, us, A, 0, TIMER_FIRED, "l", i);
		script_take_up(s, us, A, ACTIVITY(i, 0));
		stop(s, us, A, ACTIVITY(i, 0));
	}
	assert_split(script_finish(s), "gc_pause 69, await 50");
	assert_split(json_array_get(s->lines, 1), "await 200");
}

static void a_loss_flags_those_that_it_overlaps_and_no_other(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	start(s, 1 * MS, A, FIRST, "/before");
	stop(s, 2 * MS, A, FIRST);
	start(s, 3 * MS, A, SECOND, "/ended");
	stop(s, 12 * MS, A, SECOND);
	start(s, 13 * MS, A, ACTIVITY(3, 0), "/lost-its-end");
	script_event(s, 14 * MS, A, CLR_CONTENTION_START, 0, 1, 0, 0, 0, 0, 0);
	script_builtin(
		s, 20 * MS, RECORD_LOSS, A,
		&(struct loss){ 9, 10 * NS_PER_MS, 20 * NS_PER_MS, .source = span_of("stream") });
	start(s, 30 * MS, A, ACTIVITY(4, 0), "/after");
	stop(s, 40 * MS, A, ACTIVITY(4, 0));
	script_finish(s);
	for (size_t i = 0; i < 4; i++)
		assert_int_equal(
			json_is_true(json_object_get(json_array_get(s->lines, i), "incomplete")),
			i % 2);
	assert_split(json_array_get(s->lines, 2), "cpu 10");
	assert_true(json_is_true(json_object_get(json_array_get(s->lines, 3), "unfinished")));
}

static void without_short_switches_only_long_waits_are_known(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	script_builtin(s, 1, RECORD_DETAIL, SCRIPT_PID,
		       &(struct detail){ DETAIL_SWITCHES, DETAIL_IN_PAUSES, DETAIL_ONE });
	start(s, 1000, SCRIPT_PID, ACTIVITY(1, 0), "/cart");
	script_builtin(s, 61000, RECORD_TARGET_SWITCH, SCRIPT_PID,
		       &(struct context_switch){ 50 * NS_PER_MS, .ready_ns = 5 * NS_PER_MS });
	stop(s, 71000, SCRIPT_PID, ACTIVITY(1, 0));
	assert_split(script_finish(s), "run_queue 5, blocked 45, unknown 20");
}

static void what_was_not_recorded_is_unknown(void **state)
{
	SCRIPT(SCHEDULING_NONE);
	start(s, 1 * MS, A, FIRST, "/");
	stop(s, 11 * MS, A, FIRST);
	// No thread says that it takes this one up.
	event(s, 20 * MS, A, SECOND, SERVER_START, "ss", "GET", "/");
	event(s, 30 * MS, A, ACTIVITY(2, 1), NPGSQL_START, "s", "SELECT 1");
	event(s, 70 * MS, B, SECOND, QUERY_STOP, "");
	event(s, 75 * MS, B, SECOND, SERVER_STOP, "");
	assert_split(script_finish(s), "unknown 10");
	assert_split(json_array_get(s->lines, 1), "database 40, unknown 15");
}

static void a_request_of_endless_steps_is_settled_as_it_goes(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	start(s, 100, A, FIRST, "/");
	for (uint64_t i = 1, us = 100; i <= 20000; i++, us += 400) {
		script_take_up(s, us + 100, A, CALL);
		event(s, us + 100, A, CALL, NPGSQL_START, "s",
		      text_format("SELECT x FROM lines WHERE id = %zu", (size_t)i).text);
		script_take_up(s, us + 100, A, 0);
		dispatch(s, us + 400, ENGINE, us + 400, A);
		script_take_up(s, us + 400, A, CALL);
		event(s, us + 400, A, FIRST, QUERY_STOP, "");
	}
	stop(s, 100 + 20000 * 400, A, FIRST);
	const json_t *request = script_finish(s);
	assert_split(request, "cpu 2000, database 6000");
	assert_non_null(strstr(text(request, "sentence"), "75% in 20,000 queries of lines"));
}

static void routes_set_the_slowest_beside_the_typical_and_are_bounded(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	uint64_t us = 1;
	for (uint32_t i = 1; i <= 200; i++) {
		start(s, us, A, ACTIVITY(i, 0), text_format("/cart/%u", i).text);
		script_take_up(s, us += MS, A, i % 100 ? ACTIVITY(i, 0) : 0);
		us += i % 100 ? 0 : 500 * MS;
		dispatch(s, us, ENGINE, us, B);
		stop(s, us, i % 100 ? A : B, ACTIVITY(i, 0));
	}
	for (uint32_t i = 201; i <= 3000; i++) {
		const char letters[] = { 'g' + i % 20, 'g' + i / 20 % 20, 'g' + i / 400, 0 };
		start(s, ++us, A, ACTIVITY(i, 0), text_format("/users/%s/avatar", letters).text);
		stop(s, ++us, A, ACTIVITY(i, 0));
	}
	script_finish(s);
	const json_t *cart = json_array_get(s->lines, 3000),
		     *users = json_array_get(s->lines, 3001);
	assert_int_equal(number(cart, "count"), 200);
	assert_int_equal(number(cart, "p50_ns"), NS_PER_MS);
	assert_int_equal(number(cart, "max_ns"), 501 * NS_PER_MS);
	assert_int_equal(number(json_object_get(cart, "slowest_causes_ns"), "await"), NS_PER_S);
	assert_int_equal(number(json_object_get(cart, "typical_causes_ns"), "await"), 0);
	assert_string_equal(text(users, "route"), "/users/{name}/avatar");
	assert_in_range(json_array_size(s->lines) - 3000, 3, 70);
}

static void beyond_the_bound_the_oldest_in_flight_are_given_up(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	uint32_t count = 0;
	while (!json_array_size(s->lines) && count++ < 100000)
		start(s, count, A, ACTIVITY(count, 0), "/socket");
	assert_in_range(count, 5000, 20000);
	assert_int_equal(number(json_array_get(s->lines, 0), "start_ns"), NS_PER_US);
	assert_true(json_is_true(json_object_get(json_array_get(s->lines, 0), "incomplete")));
}

static void whatever_comes_the_causes_sum_to_the_length(void **state)
{
	size_t requests = 0;
	for (unsigned seed = 0; seed < 150; seed++) {
		uint8_t bytes[6000];
		unsigned random = seed;
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = (uint8_t)rand_r(&random);
		requests += request_script_play_soup((struct span){ bytes, sizeof(bytes) });
	}
	assert_true(requests > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_s_time_is_split_by_what_the_scheduler_saw),
		cmocka_unit_test(a_call_s_phases_are_told_apart_and_the_pool_s_wait_from_it),
		cmocka_unit_test(of_a_timer_a_call_and_a_task_only_the_last_counts),
		cmocka_unit_test(a_thread_that_blocks_on_its_own_task_gives_way_to_it),
		cmocka_unit_test(the_wait_before_the_start_counts_and_says_what_is_estimated),
		cmocka_unit_test(
			behind_a_backlog_requests_are_matched_with_the_wakings_that_brought_them),
		cmocka_unit_test(
			a_lock_s_holder_is_who_woke_the_waiter_if_the_runtime_does_not_say),
		cmocka_unit_test(a_pause_counts_only_if_it_held_the_request_up),
		cmocka_unit_test(a_loss_flags_those_that_it_overlaps_and_no_other),
		cmocka_unit_test(what_was_not_recorded_is_unknown),
		cmocka_unit_test(without_short_switches_only_long_waits_are_known),
		cmocka_unit_test(a_request_of_endless_steps_is_settled_as_it_goes),
		cmocka_unit_test(routes_set_the_slowest_beside_the_typical_and_are_bounded),
		cmocka_unit_test(beyond_the_bound_the_oldest_in_flight_are_given_up),
		cmocka_unit_test(whatever_comes_the_causes_sum_to_the_length),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
