#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/analysis/gc/internal.h"
#include "collector/clr/events.h"
#include "tests/unit/script.h"

#define SWITCH(us, ...) script_switch(s, us, (struct script_switch){ __VA_ARGS__ })
#define INDUCED "; gen 2 because the program or a tool asked for it"
#define SLEEPS .leaving = THREAD_SLEEPING

enum {
	MAIN = 100,
	SECOND,
	THIRD,
	BACKUP = 500,
	INDEXER = 600
};

static void destroy_indirect(struct script **script)
{
	script_destroy(*script);
}

#define SCRIPT(scheduling, ...)                     \
	scoped(destroy_indirect) struct script *s = \
		script_create(scheduling, (struct script_options){ __VA_ARGS__ })

static void suspend(struct script *s, uint64_t us, uint32_t tid)
{
	script_event(s, us, tid, CLR_GC_SUSPEND_BEGIN, 1, 0);
}

static void collect(struct script *s, uint64_t us, uint32_t tid, uint32_t gc, uint32_t type)
{
	script_event(s, us, tid, CLR_GC_SUSPEND_END, 0);
	script_event(s, us, tid, CLR_GC_START, gc, 2, 1, type);
}

static void begin(struct script *s, uint64_t us, uint32_t tid)
{
	suspend(s, us, tid);
	collect(s, us, tid, 1, 0);
}

static void restart(struct script *s, uint64_t us, uint32_t tid)
{
	script_event(s, us, tid, CLR_GC_RESTART_BEGIN, 0);
	script_event(s, us, tid, CLR_GC_RESTART_END, 0);
}

static void join(struct script *s, uint64_t us, uint32_t tid, enum join_type type, bool ends)
{
	script_event(s, us, tid, CLR_GC_JOIN, 0, ends, type, type == JOIN_RESTART ? 0 : 5 << 16, 0);
}

static json_int_t number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "(none)";
}

static json_t *culprit(const json_t *pause, size_t index)
{
	return json_array_get(json_object_get(pause, "culprits"), index);
}

// In microseconds, as "gc_work=5 throttled=7".
static void assert_causes(const json_t *pause, const char *want)
{
	scoped_buffer struct buffer got = { 0 };
	for (int cause = 0; cause < CAUSE_COUNT; cause++) {
		json_int_t ns = number(json_object_get(pause, "causes_ns"), causes[cause].name);
		if (ns)
			buffer_printf(&got, "%s%s=%lld", got.size ? " " : "", causes[cause].name,
				      ns / 1000);
	}
	assert_string_equal(buffer_text(&got), want);
}

static void a_wait_is_split_between_the_quota_and_the_neighbours(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	script_builtin(s, 1, RECORD_CGROUP, 0,
		       &(struct cgroup_info){ 7, 20000, 100000, span_of("/shop/cart") });
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	SWITCH(21000, .to = BACKUP);
	SWITCH(94000, .to = INDEXER);
	script_builtin(s, 95000, RECORD_THROTTLE, MAIN,
		       &(struct throttle){ 4 * NS_PER_MS, 70 * NS_PER_MS, 7 });
	SWITCH(95000, .to = MAIN);
	restart(s, 101000, MAIN);
	script_builtin(s, 102000, RECORD_CGROUP, 0,
		       &(struct cgroup_info){ .id = 7, .path = span_of("/shop/cart") });
	json_t *pause = script_finish(s);
	assert_causes(pause, "gc_work=26000 throttled=70000 run_queue=4000");
	assert_string_equal(text(pause, "sentence"),
			    "100 ms: 70% throttled by the 0.2-CPU limit of /shop/cart" INDUCED);
	assert_int_equal(number(culprit(pause, 1), "pid"), BACKUP);
	assert_int_equal(number(culprit(pause, 1), "ns"), 3 * NS_PER_MS);
	assert_int_equal(number(culprit(pause, 2), "pid"), INDEXER);
}

static void thin(struct script *s, uint64_t us, enum detail_level level)
{
	script_builtin(s, us, RECORD_DETAIL, MAIN,
		       &(struct detail){ DETAIL_SWITCHES, level, DETAIL_ONE });
}

// Only its end is in the trace: it began before the kernel could know of the pause.
static void pause_with_an_early_wait(struct script *s, uint64_t us)
{
	suspend(s, us, MAIN);
	script_builtin(
		s, us + 4000, RECORD_TARGET_SWITCH, MAIN,
		&(struct context_switch){ 3 * NS_PER_MS, 3 * NS_PER_MS, .previous_tid = BACKUP });
	collect(s, us + 4100, MAIN, 1, 0);
	restart(s, us + 10000, MAIN);
}

static void a_pause_has_only_the_causes_that_the_budget_left(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	thin(s, 1, DETAIL_IN_PAUSES);
	pause_with_an_early_wait(s, 1000);
	thin(s, 1000000, DETAIL_LONG_WAITS);
	pause_with_an_early_wait(s, 1001000);
	thin(s, 1100000, DETAIL_FULL);
	pause_with_an_early_wait(s, 2001000);
	assert_causes(script_finish(s), "gc_work=7000 run_queue=3000");
	assert_causes(json_array_get(s->lines, 1), "unknown=10000");
	// In full detail, such a switch means that another was lost.
	assert_causes(json_array_get(s->lines, 2), "gc_work=6000 run_queue=3000 unknown=1000");
}

static void spinning_in_a_join_is_not_work(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	begin(s, 1000, MAIN);
	SWITCH(2000, .cpu = 1, .to = BACKUP);
	join(s, 3000, MAIN, JOIN_WAIT, false);
	SWITCH(32000, .cpu = 1, .to = SECOND);
	join(s, 33000, SECOND, JOIN_LAST, false);
	join(s, 34000, SECOND, JOIN_RESTART, false);
	join(s, 34010, MAIN, JOIN_WAIT, true);
	restart(s, 35000, MAIN);
	json_t *pause = script_finish(s);
	assert_causes(pause, "gc_work=4000 run_queue=30000");
	assert_string_equal(text(pause, "path"), "joins");
}

static void without_joins_the_path_follows_wake_ups_and_says_so(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	begin(s, 1000, MAIN);
	script_event(s, 1500, SECOND, CLR_GC_MARK, 1);
	SWITCH(2000, .cpu = 1, .to = BACKUP);
	SWITCH(3000, .cpu = 0, .to = 0, SLEEPS);
	SWITCH(32000, .cpu = 1, .to = SECOND);
	SWITCH(34000, .cpu = 0, .to = MAIN, .woken_us = 34000, .waker = SECOND);
	script_event(s, 34500, MAIN, CLR_GC_GLOBAL_HEAP_HISTORY, 0, 0, 2);
	restart(s, 35000, MAIN);
	json_t *pause = script_finish(s);
	assert_causes(pause, "gc_work=4000 run_queue=30000");
	assert_non_null(strstr(text(pause, "sentence"), "inferred"));
}

static void nap_while_the_second_marks(struct script *s)
{
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	begin(s, 1000, MAIN);
	script_event(s, 1500, SECOND, CLR_GC_MARK, 1);
	SWITCH(2000, .cpu = 0, .to = 0, SLEEPS);
}

static void a_gc_thread_that_naps_hands_the_path_to_the_busy_one(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	nap_while_the_second_marks(s);
	SWITCH(9000, .cpu = 1, .to = 0, SLEEPS);
	SWITCH(10000, .cpu = 0, .to = MAIN, .woken_us = 10000);
	restart(s, 11000, MAIN);
	assert_causes(script_finish(s), "gc_work=9000 blocked=1000");
}

static void a_nap_whose_end_is_missing_hands_the_path_over_too(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	nap_while_the_second_marks(s);
	SWITCH(3000, .cpu = 1, .to = BACKUP);
	SWITCH(8000, .cpu = 1, .to = SECOND);
	SWITCH(9000, .cpu = 1, .to = 0, SLEEPS);
	script_sample(s, 10000, MAIN, 0x1000);
	restart(s, 11000, MAIN);
	assert_causes(script_finish(s), "gc_work=4000 run_queue=5000 unknown=1000");
}

static void the_late_thread_is_told_from_native_code_and_from_timers(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	model_add_symbol(s->trace.model, model_process(s->trace.model, SCRIPT_PID), 0x1000, 16,
			 span_of("Cart.Clear()"), span_of("Shop"), span_of(""));
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	SWITCH(500, .cpu = 2, .to = THIRD);
	suspend(s, 1000, MAIN);
	SWITCH(1100, .cpu = 0, .to = 0, SLEEPS);
	SWITCH(11000, .cpu = 1, .to = BACKUP);
	SWITCH(16000, .cpu = 1, .to = SECOND);
	script_sample(s, 20000, SECOND, 0x1004);
	SWITCH(51000, .cpu = 1, .to = 110, SLEEPS, .woken_us = 51000);
	SWITCH(51050, .cpu = 1, .to = 0, SLEEPS);
	SWITCH(51100, .cpu = 0, .to = MAIN, .woken_us = 51000, .waker = SECOND);
	collect(s, 51200, MAIN, 1, 0);
	SWITCH(52500, .cpu = 2, .to = 0, SLEEPS);
	restart(s, 53000, MAIN);
	json_t *pause = script_finish(s);
	assert_causes(pause, "gc_work=1900 run_queue=5100 straggler=45000");
	assert_string_equal(text(pause, "sentence"), "52.0 ms: 87% waiting for thread 101 in "
						     "Cart.Clear to reach a safe point" INDUCED);
}

static void only_a_thread_that_was_signalled_can_be_late(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	SWITCH(500, .cpu = 2, .to = THIRD);
	suspend(s, 1000, MAIN);
	script_builtin(s, 1100, RECORD_SUSPEND_SIGNAL, SECOND, NULL);
	SWITCH(1500, .cpu = 0, .to = BACKUP);
	SWITCH(2000, .cpu = 1, .to = 0, SLEEPS);
	SWITCH(30000, .cpu = 2, .to = 0, SLEEPS);
	SWITCH(31000, .cpu = 0, .to = MAIN);
	collect(s, 31000, MAIN, 1, 0);
	restart(s, 33000, MAIN);
	assert_causes(script_finish(s), "gc_work=2100 run_queue=29000 straggler=900");
}

static void a_signalled_thread_is_late_for_as_long_as_it_is_starved(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	SWITCH(900, .cpu = 1, .to = BACKUP);
	suspend(s, 1000, MAIN);
	script_builtin(s, 1100, RECORD_SUSPEND_SIGNAL, SECOND, NULL);
	SWITCH(30900, .cpu = 1, .to = SECOND);
	collect(s, 31000, MAIN, 1, 0);
	restart(s, 33000, MAIN);
	json_t *pause = script_finish(s);
	assert_causes(pause, "gc_work=2200 run_queue=29800");
	assert_int_equal(number(culprit(pause, 0), "pid"), BACKUP);
}

static void a_thread_is_not_late_while_the_suspender_has_yet_to_ask(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	suspend(s, 1000, MAIN);
	SWITCH(1100, .cpu = 0, .to = BACKUP);
	SWITCH(30000, .cpu = 0, .to = MAIN);
	script_builtin(s, 30100, RECORD_SUSPEND_SIGNAL, SECOND, NULL);
	SWITCH(30300, .cpu = 1, .to = 0, SLEEPS);
	collect(s, 31000, MAIN, 1, 0);
	restart(s, 33000, MAIN);
	assert_causes(script_finish(s), "gc_work=2900 run_queue=28900 straggler=200");
}

static void faults_count_whether_the_thread_runs_or_sleeps(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	script_builtin(s, 2000, RECORD_STALL, MAIN,
		       &(struct stall){ STALL_MINOR_FAULT, NS_PER_MS, 300 * NS_PER_US, 9 });
	script_builtin(s, 2000, RECORD_STALL, MAIN,
		       &(struct stall){ STALL_RECLAIM, NS_PER_MS, 200 * NS_PER_US, 1 });
	SWITCH(3000, .to = 0, .leaving = THREAD_IO_WAIT);
	script_builtin(s, 9000, RECORD_STALL, MAIN,
		       &(struct stall){ STALL_MAJOR_FAULT, 6 * NS_PER_MS, 6 * NS_PER_MS, 1 });
	SWITCH(9000, .to = MAIN, .woken_us = 9000);
	SWITCH(10000, .to = 0, .leaving = THREAD_STOPPED);
	SWITCH(12000, .to = MAIN, .woken_us = 12000);
	restart(s, 13000, MAIN);
	assert_causes(script_finish(s), "gc_work=3500 page_faults=6500 blocked=2000");
}

static void a_missing_switch_is_unknown_until_the_thread_is_seen(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	SWITCH(2000, .to = BACKUP);
	script_sample(s, 3000, MAIN, 0x1000);
	restart(s, 9000, MAIN);
	assert_causes(script_finish(s), "gc_work=7000 unknown=1000");
}

static void a_missing_switch_leaves_only_the_last_slice_unknown(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	SWITCH(2000, .to = BACKUP);
	SWITCH(6000, .to = INDEXER);
	s->on_cpu[0] = MAIN;
	SWITCH(7000, .to = BACKUP);
	SWITCH(8000, .to = MAIN);
	restart(s, 9000, MAIN);
	assert_causes(script_finish(s), "gc_work=2000 run_queue=5000 unknown=1000");
}

// The second thread is off its CPU, in that state, for most of the suspension.
static void suspend_with_absent_thread(struct script *s, enum thread_state leaving)
{
	SWITCH(500, .cpu = 0, .to = MAIN);
	SWITCH(500, .cpu = 1, .to = SECOND);
	suspend(s, 1000, MAIN);
	script_builtin(s, 1100, RECORD_SUSPEND_SIGNAL, SECOND, NULL);
	SWITCH(1200, .cpu = 1, .to = 0, .leaving = leaving);
	SWITCH(30000, .cpu = 1, .to = SECOND, .woken_us = 30000);
	SWITCH(30100, .cpu = 1, .to = 0, SLEEPS);
	collect(s, 31000, MAIN, 1, 0);
	restart(s, 33000, MAIN);
}

static void a_thread_that_is_stopped_is_no_straggler(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	suspend_with_absent_thread(s, THREAD_STOPPED);
	assert_causes(script_finish(s), "gc_work=3000 straggler=200 blocked=28800");
}

static void time_is_unknown_where_switches_were_lost(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	restart(s, 9000, MAIN);
	script_builtin(
		s, 20000, RECORD_LOSS, 0,
		&(struct loss){ 5, 3 * NS_PER_MS, 20 * NS_PER_MS, span_of("sched"), span_of("") });
	assert_causes(script_finish(s), "gc_work=2000 unknown=6000");
}

static void losses_that_overlap_count_once(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	restart(s, 11000, MAIN);
	static const uint64_t lost_ms[][2] = { { 3, 5 }, { 2, 4 }, { 2, 5 }, { 7, 8 }, { 3, 4 } };
	for (size_t i = 0; i < ARRAY_SIZE(lost_ms); i++)
		script_builtin(s, 20000, RECORD_LOSS, 0,
			       &(struct loss){ 1, lost_ms[i][0] * NS_PER_MS,
					       lost_ms[i][1] * NS_PER_MS, span_of("sched"),
					       span_of("") });
	assert_causes(script_finish(s), "gc_work=6000 unknown=4000");
}

static void stolen_time_is_not_work(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	SWITCH(500, .to = MAIN);
	begin(s, 2000, MAIN);
	script_builtin(s, 3000, RECORD_STEAL, MAIN, &(struct steal){ 2 * NS_PER_MS, NS_PER_MS });
	script_builtin(s, 40000, RECORD_STEAL, MAIN,
		       &(struct steal){ 32 * NS_PER_MS, 30 * NS_PER_MS });
	script_builtin(s, 41000, RECORD_STEAL, SECOND, &(struct steal){ NS_PER_MS, NS_PER_MS });
	restart(s, 42000, MAIN);
	json_t *pause = script_finish(s);
	assert_causes(pause, "gc_work=9500 stolen=30500");
	assert_non_null(strstr(text(pause, "sentence"), "76% stolen by the hypervisor"));
}

static void a_late_thread_that_waits_for_io_is_in_no_fault(void **state)
{
	for (enum scheduling_detail detail = SCHEDULING_SWITCHES; detail <= SCHEDULING_FULL;
	     detail++) {
		SCRIPT(detail);
		suspend_with_absent_thread(s, THREAD_IO_WAIT);
		assert_causes(script_finish(s), "gc_work=3000 straggler=29000");
	}
}

static const char *first_advice(struct script *s)
{
	script_finish(s);
	json_t *summary = json_array_get(s->lines, json_array_size(s->lines) - 1);
	return json_string_value(json_array_get(json_object_get(summary, "advice"), 0)) ?: "";
}

static void only_faults_for_lack_of_memory_get_advice_on_it(void **state)
{
	for (enum stall_kind kind = STALL_MINOR_FAULT; kind <= STALL_COMPACTION; kind++) {
		SCRIPT(SCHEDULING_FULL);
		script_builtin(s, 1, RECORD_SETTINGS, MAIN,
			       &(struct runtime_settings){
				       .cpus = 2, .cgroup_version = 2, .memory_limit = 64 * MIB });
		SWITCH(500, .to = MAIN);
		begin(s, 1000, MAIN);
		script_builtin(s, 40000, RECORD_STALL, MAIN,
			       &(struct stall){ kind, 30 * NS_PER_MS, 30 * NS_PER_MS, 1 });
		restart(s, 41000, MAIN);
		assert_int_equal(!!strstr(first_advice(s), "\"128M\" to its cgroup's memory.max"),
				 kind == STALL_MAJOR_FAULT || kind == STALL_RECLAIM);
	}
}

static void a_limit_is_advised_in_the_form_of_its_manager(void **state)
{
#define CONTAINER_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	static const struct {
		const char *cgroup;
		uint64_t version;
		const char *want;
	} cases[] = {
		{ "/shop", 1, "write \"100000\" to its cpu.cfs_quota_us" },
		{ "/shop", 2, "write \"100000 100000\" to its cpu.max" },
		{ "/shop", 0, "raise the limit to 1 CPU" },
		{ "/system.slice/shop.service", 2, "set CPUQuota=100% in shop.service" },
		{ "/system.slice/docker-" CONTAINER_ID ".scope", 2, "--cpus 1" },
		{ "/kubepods/burstable/pod1/" CONTAINER_ID, 1, "resources.limits.cpu: \"1\"" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCRIPT(SCHEDULING_FULL);
		script_builtin(s, 1, RECORD_SETTINGS, MAIN,
			       &(struct runtime_settings){ .cpus = 2,
							   .cgroup_version = cases[i].version });
		script_builtin(s, 1, RECORD_CGROUP, 0,
			       &(struct cgroup_info){ 7, 20000, 100000, span_of(cases[i].cgroup) });
		SWITCH(500, .to = MAIN);
		begin(s, 1000, MAIN);
		SWITCH(21000, .to = 0);
		script_builtin(s, 95000, RECORD_THROTTLE, MAIN,
			       &(struct throttle){ 0, 74 * NS_PER_MS, 7 });
		SWITCH(95000, .to = MAIN);
		restart(s, 101000, MAIN);
		const char *advice = first_advice(s);
		if (!strstr(advice, cases[i].want))
			fail_msg("%s: %s", cases[i].cgroup, advice);
	}
}

// A scan of stacks takes 20 ms of the pause, and marking 16 MiB from a handle the other 25.
static const char *sentence_of_a_slow_scan(struct script *s, bool preempted)
{
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	if (preempted) {
		SWITCH(1100, .to = BACKUP);
		SWITCH(20900, .to = MAIN);
	}
	script_event(s, 21000, MAIN, CLR_GC_MARK, 0, 0, 0, 0, 0);
	script_event(s, 46000, MAIN, CLR_GC_MARK, 0, 2 << 16, 0, 1 << 8, 0);
	restart(s, 46000, MAIN);
	return text(script_finish(s), "sentence");
}

static void a_scan_is_not_slow_for_having_waited(void **state)
{
	for (int preempted = 0; preempted < 2; preempted++) {
		SCRIPT(SCHEDULING_FULL);
		assert_non_null(strstr(sentence_of_a_slow_scan(s, preempted),
				       preempted ? "marking 16.0 MiB" : "thread stacks"));
	}
}

static void time_is_unknown_without_scheduler_data(void **state)
{
	SCRIPT(SCHEDULING_NONE);
	begin(s, 1000, MAIN);
	restart(s, 3000, MAIN);
	assert_causes(script_finish(s), "unknown=2000");
}

static void a_merged_file_is_unknown_beyond_its_kernel_recording(void **state)
{
	SCRIPT(SCHEDULING_FULL);
	s->origin = ORIGIN_NONE;
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	restart(s, 3000, MAIN);
	SWITCH(4000, .to = SECOND);
	begin(s, 5000, MAIN);
	restart(s, 6000, MAIN);
	assert_causes(script_finish(s), "gc_work=2000");
	assert_causes(json_array_get(s->lines, 1), "unknown=1000");
}

static void only_pauses_that_overlap_a_loss_are_flagged(void **state)
{
	SCRIPT(SCHEDULING_NONE);
	for (uint64_t us = 1000; us < 6000; us += 2000) {
		begin(s, us, MAIN);
		restart(s, us + 1000, MAIN);
	}
	assert_null(sink_advance(s->sink, 5 * NS_PER_S));
	script_builtin(s, 6000000, RECORD_LOSS, 0,
		       &(struct loss){ .count = 1, .from_ns = 2500000, .to_ns = 3500000 });
	script_builtin(s, 6000000, RECORD_LOSS, BACKUP,
		       &(struct loss){ .count = 1, .to_ns = 9000000 });
	script_finish(s);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(
			json_is_true(json_object_get(json_array_get(s->lines, i), "incomplete")),
			i == 1);
}

static void the_ends_of_two_pauses_are_not_joined_across_lost_gcs(void **state)
{
	SCRIPT(SCHEDULING_NONE);
	// The second pause loses some of its events, and the third runs into the 50th.
	static const uint32_t numbers[] = { 1, 2, 3, 51 };
	for (uint64_t i = 0, us = 1000; i < ARRAY_SIZE(numbers); i++, us += 10000) {
		suspend(s, us, MAIN);
		collect(s, us + 100, MAIN, numbers[i], 0);
		if (i == 1 || i == 2)
			script_builtin(s, us + 5000, RECORD_LOSS, MAIN,
				       &(struct loss){ .count = 9,
						       .from_ns = (us + 100) * NS_PER_US,
						       .to_ns = (us + 5000) * NS_PER_US });
		restart(s, us + 5000, MAIN);
	}
	script_finish(s);
	assert_true(json_is_true(json_object_get(json_array_get(s->lines, 1), "incomplete")));
	assert_int_equal(number(json_array_get(s->lines, 2), "gc"), 51);
	assert_int_equal(number(json_array_get(s->lines, 3), "unfinished"), 1);
}

static void a_background_gc_has_two_pauses_and_other_suspensions_are_apart(void **state)
{
	static const char *const kinds[] = { "background_start", "foreground", "background_end",
					     "not_gc" };
	SCRIPT(SCHEDULING_NONE, .all_suspensions = true);
	suspend(s, 1000, MAIN);
	collect(s, 1100, MAIN, 7, 1);
	script_event(s, 1200, MAIN, CLR_GC_START, 8, 1, 0, 0);
	restart(s, 2000, SECOND);
	suspend(s, 3000, MAIN);
	collect(s, 3100, MAIN, 9, 2);
	restart(s, 4000, MAIN);
	for (uint64_t us = 5000; us < 1000000; us += 900000) {
		script_event(s, us, SECOND, CLR_GC_SUSPEND_BEGIN, 6, 0);
		script_event(s, us, SECOND, CLR_GC_SUSPEND_END, 0);
		restart(s, us + 1000, SECOND);
		script_event(s, us + 800000, SECOND, CLR_GC_END, 7, 2);
		script_event(s, us + 800000, SECOND, CLR_GC_HEAP_STATS, 5, [4] = 6, [15] = 0);
	}
	assert_int_equal(number(script_finish(s), "ephemeral_gc"), 8);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		assert_string_equal(text(json_array_get(s->lines, i), "kind"), kinds[i]);
	assert_int_equal(number(json_array_get(s->lines, 2), "gc"), 7);
	assert_int_equal(number(json_array_get(s->lines, 2), "heap_after_bytes"), 11);
	assert_int_equal(number(json_array_get(s->lines, 4), "gcs"), 3);
}

static void an_endless_analyser_forgets_the_dead(void **state)
{
	SCRIPT(SCHEDULING_NONE, .endless = true);
	begin(s, 1000, MAIN);
	restart(s, 3000, MAIN);
	suspend(s, 4000, MAIN);
	script_builtin(s, 5000, RECORD_PROCESS_EXIT, MAIN, NULL);
	for (uint64_t seconds = 1; seconds < 60; seconds++)
		script_builtin(s, seconds * 1000000, RECORD_CLOCK, 0, &(struct clock_info){ 0 });
	assert_string_equal(text(json_array_get(s->lines, 1), "type"), "summary");
	assert_int_equal(number(json_array_get(s->lines, 1), "unfinished"), 1);
}

static void a_pause_too_busy_for_the_log_is_unknown_and_flagged(void **state)
{
	SCRIPT(SCHEDULING_FULL, .endless = true);
	SWITCH(500, .to = MAIN);
	begin(s, 1000, MAIN);
	for (uint64_t us = 1001; us < 300000; us++)
		SWITCH(us, .cpu = 1, .to = BACKUP + us % 2);
	restart(s, 301000, MAIN);
	assert_causes(script_finish(s), "unknown=300000");
	assert_true(json_is_true(json_object_get(json_array_get(s->lines, 0), "incomplete")));
}

static void a_storm_of_pauses_is_handed_over_early_and_a_late_loss_is_counted(void **state)
{
	enum {
		PAUSES = 30000
	};
	SCRIPT(SCHEDULING_NONE);
	for (uint64_t us = 10; us <= UINT64_C(10) * PAUSES; us += 10) {
		begin(s, us, MAIN);
		restart(s, us + 5, MAIN);
		assert_true(((struct pauses *)analyses_only_state(s->sink))->queue_bytes <=
			    12 * MIB);
	}
	assert_true(json_array_size(s->lines) > 0);
	script_builtin(s, 400000, RECORD_LOSS, 0,
		       &(struct loss){ .count = 1, .from_ns = 299999000, .to_ns = 300001000 });
	assert_int_equal(((struct pauses *)analyses_only_state(s->sink))->losses_too_late, 0);
	script_builtin(s, 400000, RECORD_LOSS, 0,
		       &(struct loss){ .count = 1, .from_ns = 11000, .to_ns = 12000 });
	assert_int_equal(((struct pauses *)analyses_only_state(s->sink))->losses_too_late, 1);
	script_finish(s);
	assert_int_equal(((struct pauses *)analyses_only_state(s->sink))->queue_bytes, 0);
	for (size_t i = 0; i < PAUSES; i++)
		assert_int_equal(number(json_array_get(s->lines, i), "start_ns"), (i + 1) * 10000);
	json_t *summary = json_array_get(s->lines, PAUSES);
	assert_int_equal(number(summary, "total_ns"), PAUSES * 5000);
	assert_int_equal(number(summary, "incomplete"), 1);
}

static void rounded_percentiles_are_within_their_promise(void **state)
{
	unsigned seed = 1;
	scoped(durations_deinit) struct durations exact = { 0 };
	scoped(durations_deinit) struct durations rounded = { 0 };
	for (int i = 0; i < 50000; i++) {
		uint64_t ns = i ? (uint64_t)rand_r(&seed) << 33 >> rand_r(&seed) % 64 : UINT64_MAX;
		durations_add(&exact, ns);
		durations_add(&rounded, ns);
		durations_round(&rounded);
	}
	assert_null(rounded.exact.items);
	for (unsigned percent = 1; percent <= 100; percent++) {
		uint64_t want = durations_percentile(&exact, percent);
		uint64_t got = durations_percentile(&rounded, percent);
		assert_true(max_u64(want, got) - min_u64(want, got) <= want / 250);
	}
}

static void play_random_step(struct script *s, uint64_t us, unsigned *seed)
{
	static const uint32_t ids[] = { 1, 2, 3, 4, 7, 8, 9, 35, 202, 204, 205 };
	uint32_t tid = rand_r(seed) % 5 ? MAIN + rand_r(seed) % 3 : BACKUP;
	uint64_t back_us = rand_r(seed) % 3000, back_ns = back_us * NS_PER_US;
	int choice = rand_r(seed) % 18;
	if (choice < 7)
		SWITCH(us, .cpu = rand_r(seed) % 2, .to = tid, .leaving = rand_r(seed) % 6,
		       .woken_us = sub_or_zero(us, back_us), .waker = MAIN + rand_r(seed) % 4);
	else if (choice < 10)
		join(s, us, tid, rand_r(seed) % 4, rand_r(seed) % 3 == 0);
	else if (choice == 10)
		script_builtin(s, us, RECORD_STALL, tid,
			       &(struct stall){ 0, back_ns, back_ns / 2, 1 });
	else if (choice == 17)
		script_builtin(s, us, RECORD_STEAL, tid,
			       &(struct steal){ back_ns, back_ns / 3 * 2 });
	else if (choice == 11)
		script_builtin(s, us, RECORD_THROTTLE, tid,
			       &(struct throttle){ back_ns, back_ns, 1 });
	else if (choice == 12)
		script_builtin(s, us, RECORD_SUSPEND_SIGNAL, tid, NULL);
	else
		script_event(s, us, tid, ids[rand_r(seed) % ARRAY_SIZE(ids)],
			     rand_r(seed) % 4 ? 1 : 6, 2, 1, rand_r(seed) % 3);
}

static void causes_sum_to_the_pause_whatever_the_records(void **state)
{
	SCRIPT(SCHEDULING_FULL, .all_suspensions = true, .lanes_from_ns = 1);
	unsigned seed = 1;
	for (uint64_t step = 0, us = 1; step < 20000; step++, us += rand_r(&seed) % 500)
		play_random_step(s, us, &seed);
	script_finish(s);
	assert_true(json_array_size(s->lines) > 100);
	size_t i;
	json_t *line;
	json_array_foreach(s->lines, i, line)
	{
		json_int_t sum = 0;
		for (int cause = 0; cause < CAUSE_COUNT; cause++)
			sum += number(json_object_get(line, "causes_ns"), causes[cause].name);
		assert_int_equal(sum, number(line, "duration_ns") + number(line, "total_ns"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_wait_is_split_between_the_quota_and_the_neighbours),
		cmocka_unit_test(spinning_in_a_join_is_not_work),
		cmocka_unit_test(a_pause_has_only_the_causes_that_the_budget_left),
		cmocka_unit_test(without_joins_the_path_follows_wake_ups_and_says_so),
		cmocka_unit_test(a_gc_thread_that_naps_hands_the_path_to_the_busy_one),
		cmocka_unit_test(a_nap_whose_end_is_missing_hands_the_path_over_too),
		cmocka_unit_test(the_late_thread_is_told_from_native_code_and_from_timers),
		cmocka_unit_test(only_a_thread_that_was_signalled_can_be_late),
		cmocka_unit_test(a_signalled_thread_is_late_for_as_long_as_it_is_starved),
		cmocka_unit_test(a_thread_is_not_late_while_the_suspender_has_yet_to_ask),
		cmocka_unit_test(faults_count_whether_the_thread_runs_or_sleeps),
		cmocka_unit_test(a_missing_switch_is_unknown_until_the_thread_is_seen),
		cmocka_unit_test(a_missing_switch_leaves_only_the_last_slice_unknown),
		cmocka_unit_test(a_thread_that_is_stopped_is_no_straggler),
		cmocka_unit_test(time_is_unknown_where_switches_were_lost),
		cmocka_unit_test(losses_that_overlap_count_once),
		cmocka_unit_test(stolen_time_is_not_work),
		cmocka_unit_test(a_late_thread_that_waits_for_io_is_in_no_fault),
		cmocka_unit_test(only_faults_for_lack_of_memory_get_advice_on_it),
		cmocka_unit_test(a_limit_is_advised_in_the_form_of_its_manager),
		cmocka_unit_test(a_scan_is_not_slow_for_having_waited),
		cmocka_unit_test(time_is_unknown_without_scheduler_data),
		cmocka_unit_test(a_merged_file_is_unknown_beyond_its_kernel_recording),
		cmocka_unit_test(only_pauses_that_overlap_a_loss_are_flagged),
		cmocka_unit_test(the_ends_of_two_pauses_are_not_joined_across_lost_gcs),
		cmocka_unit_test(a_background_gc_has_two_pauses_and_other_suspensions_are_apart),
		cmocka_unit_test(an_endless_analyser_forgets_the_dead),
		cmocka_unit_test(a_pause_too_busy_for_the_log_is_unknown_and_flagged),
		cmocka_unit_test(a_storm_of_pauses_is_handed_over_early_and_a_late_loss_is_counted),
		cmocka_unit_test(rounded_percentiles_are_within_their_promise),
		cmocka_unit_test(causes_sum_to_the_pause_whatever_the_records),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
