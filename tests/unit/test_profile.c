// Adding samples and waits up, and ranking the result.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/analysis/analysis.h"
#include "collector/analysis/profile/ranking.h"

#define START_NS NS_PER_S
#define PID 7
// By their places in the table.
#define METRIC_CPU 0
#define METRIC_OFF_CPU 1

// A letter of a stack is the address of the function with that name. Capitals are managed code.
struct fixture {
	struct trace trace;
	struct profile *profile;
	struct sink *sink;
};

static void fixture_init(struct fixture *f, const struct profile_filter *filter)
{
	f->trace = (struct trace){ .start_ns = START_NS, .model = model_create(NULL) };
	for (char name[2] = "A"; *name < 'z'; ++*name)
		model_add_symbol(f->trace.model, model_process(f->trace.model, PID),
				 (uint64_t)*name, 1, span_of(name),
				 span_of(*name == 'S'  ? "System.Net"
					 : *name < 'a' ? "Shop"
						       : ""),
				 span_of(""));
	f->profile = profile_create(&f->trace, filter);
	f->sink = analyses_create(
		&(struct analysis_context){ .trace = &f->trace, .profile = f->profile });
}

static void fixture_deinit(struct fixture *f)
{
	sink_destroy(f->sink);
	profile_destroy(f->profile);
	model_destroy(f->trace.model);
}

// The stack is written outermost first.
static void add(struct fixture *f, enum record_kind kind, uint64_t at_ms, uint32_t tid,
		const void *fields, const char *stack)
{
	scoped_buffer struct buffer payload = { 0 };
	struct record record =
		builtin_record(kind, START_NS + at_ms * NS_PER_MS, PID, tid, fields, &payload);
	uint64_t frames[16];
	for (size_t left = strlen(stack); left--;)
		frames[record.frame_count++] = (uint64_t)stack[left];
	record.frames = frames;
	assert_null(f->sink->write(f->sink, &record));
}

static void sample(struct fixture *f, uint64_t at_ms, uint32_t tid, const char *stack)
{
	add(f, RECORD_CPU_SAMPLE, at_ms, tid, &(struct cpu_sample){ 1 }, stack);
}

static void end_wait(struct fixture *f, uint64_t at_ms, uint64_t off_ms, uint64_t ready_ms,
		     uint32_t waker, const char *stack)
{
	add(f, RECORD_TARGET_SWITCH, at_ms, 1,
	    &(struct context_switch){ off_ms * NS_PER_MS, ready_ms * NS_PER_MS,
				      .waker_tid = waker },
	    stack);
}

// Rows are "name self/total", in milliseconds. Takes the ranking over.
static void assert_ranking(const struct fixture *f, struct ranking ranking, const char *expected)
{
	scoped_buffer struct buffer text = { 0 };
	array_for_each(row, &ranking)
		buffer_printf(&text, "%s%s %lu/%lu", text.size ? ", " : "",
			      f->profile->frames.items[row->index].name, row->self / NS_PER_MS,
			      row->total / NS_PER_MS);
	ranking_deinit(&ranking);
	assert_string_equal(buffer_text(&text), expected);
}

static void recursion_counts_once(void **state)
{
	scoped(fixture_deinit) struct fixture f = { 0 };
	fixture_init(&f, NULL);
	static const char *const stacks[] = { "abbbc", "abbbc", "abbbc", "abb", "ac", "" };
	for (size_t i = 0; i < ARRAY_SIZE(stacks); i++)
		sample(&f, i, 1, stacks[i]);
	assert_ranking(&f, rank_methods(f.profile, METRIC_CPU, false),
		       "c 4/4, b 1/4, [no stack] 1/1, a 0/5");
	scoped_ranking struct ranking b = rank_matches(f.profile, METRIC_CPU, "b");
	assert_ranking(&f, rank_callers(f.profile, METRIC_CPU, b.items->index), "a 0/4, b 0/4");
	assert_ranking(&f, rank_callees(f.profile, METRIC_CPU, b.items->index), "b 0/4, c 0/3");
}

static void waits_are_cut_to_the_filter(void **state)
{
	scoped(fixture_deinit) struct fixture f = { 0 };
	fixture_init(&f, &(struct profile_filter){ .from_ns = 100 * NS_PER_MS,
						   .to_ns = 200 * NS_PER_MS });
	model_thread(f.trace.model, PID, 2);
	end_wait(&f, 90, 50, 0, 2, "aX");
	end_wait(&f, 130, 40, 5, 2, "aASb");
	end_wait(&f, 150, 10, 10, 0, "");
	end_wait(&f, 900, 740, 1, 0, "ab");
	assert_ranking(&f, rank_methods(f.profile, METRIC_OFF_CPU, false),
		       "b 40/70, A 25/30, [waiting for a CPU] 15/15, a 0/70, S 0/30");
	assert_int_equal(f.profile->counts[METRIC_OFF_CPU], 3);
	assert_int_equal(f.profile->threads.items[0].ready_ns, 15 * NS_PER_MS);

	scoped_ranking struct ranking all = rank_wakeups(f.profile);
	struct ranking own = wakeups_of(f.profile, &all, 0);
	assert_int_equal(own.count, 2);
	assert_int_equal(f.profile->wakeups.items[own.items[0].index].waker, PROFILE_NO_WAKER);
	const struct profile_wakeup *second = &f.profile->wakeups.items[own.items[1].index];
	assert_int_equal(f.profile->threads.items[second->waker].tid, 2);
	assert_int_equal(second->ns, 25 * NS_PER_MS);
}

static void memory_follows_stacks_and_no_time_is_lost(void **state)
{
	scoped(fixture_deinit) struct fixture f = { 0 };
	fixture_init(&f, NULL);
	unsigned seed = 1;
	const uint64_t count = 20000;
	for (uint64_t i = 0; i < count; i++) {
		char stack[5] = "";
		for (int depth = rand_r(&seed) % 4; depth >= 0; depth--)
			stack[depth] = (char)('a' + rand_r(&seed) % 3);
		sample(&f, i, 1 + rand_r(&seed) % 2, stack);
	}
	const size_t distinct = 3 + 9 + 27 + 81;
	assert_int_equal(f.profile->stacks.count, 1 + distinct);
	assert_int_equal(f.profile->weights.count, 2 * distinct);
	scoped_ranking struct ranking methods = rank_methods(f.profile, METRIC_CPU, false);
	uint64_t self_ns = 0;
	array_for_each(method, &methods) {
		assert_in_range(method->total, method->self, count * NS_PER_MS);
		self_ns += method->self;
	}
	assert_int_equal(self_ns, count * NS_PER_MS);
}

static void threads_beyond_the_bound_are_merged(void **state)
{
	scoped(fixture_deinit) struct fixture f = { 0 };
	fixture_init(&f, NULL);
	for (uint32_t tid = 1; tid <= PROFILE_MAX_THREADS + 10; tid++)
		sample(&f, 0, tid, "a");
	assert_true(f.profile->overflowed);
	assert_int_equal(f.profile->threads.count, PROFILE_MAX_THREADS + 1);
	assert_int_equal(f.profile->threads.items[PROFILE_MAX_THREADS].values[METRIC_CPU],
			 10 * NS_PER_MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recursion_counts_once),
		cmocka_unit_test(waits_are_cut_to_the_filter),
		cmocka_unit_test(memory_follows_stacks_and_no_time_is_lost),
		cmocka_unit_test(threads_beyond_the_bound_are_merged),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
