// The memory analysis on scripted records, and the agent's conditions on memory and exits.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>

#include "collector/agent/config/config.h"
#include "collector/clr/events.h"
#include "collector/output/memory/review.h"

#define PID 7
#define OLD_MS 100000 // From then on the process is no longer young.
#define STEP_MS 250
#define STEPS 40

struct fixture {
	struct trace trace;
	struct review *review;
	struct buffer payload;
	uint64_t now_ms;
	struct memory_reading reading;
};

static void fixture_deinit(struct fixture *f)
{
	review_destroy(f->review);
	model_destroy(f->trace.model);
	schemas_destroy(f->trace.schemas);
	buffer_deinit(&f->payload);
}

static void feed(struct fixture *f, struct record record)
{
	assert_null(f->review->analyses->write(f->review->analyses, &record));
}

static struct record make(struct fixture *f, enum record_kind kind, const void *fields)
{
	return builtin_record(kind, f->now_ms * NS_PER_MS, PID, PID, fields, &f->payload);
}

static void start(struct fixture *f, uint64_t now_ms)
{
	*f = (struct fixture){
		.trace = { .pointer_size = 8,
			   .schemas = schemas_create(),
			   .model = model_create(NULL) },
		.now_ms = now_ms,
		.reading = { .basis = OWNERS_COUNTED, .limit = 1024 * MIB * 1024 },
	};
	struct process *process = model_process(f->trace.model, PID);
	model_add_symbol(f->trace.model, process, 0x10, 1, span_of("App.Leak()"), span_of("App"),
			 span_of(""));
	model_add_symbol(f->trace.model, process, 0x20, 1, span_of("App.Busy()"), span_of("App"),
			 span_of(""));
	f->review = review_create_for(&f->trace, NULL, &memory_analysis);
}

#define FIXTURE(f, now_ms)                       \
	scoped(fixture_deinit) struct fixture f; \
	start(&(f), now_ms)

static void look(struct fixture *f, enum memory_owner owner, uint64_t mib)
{
	f->reading.owners[owner] = f->reading.resident = f->reading.used = mib * MIB;
	feed(f, make(f, RECORD_MEMORY, &f->reading));
	f->now_ms += STEP_MS;
}

static void touch(struct fixture *f, uint64_t code, uint64_t page, uint64_t mib,
		  enum touch_step last)
{
	for (enum touch_step step = TOUCH_MADE; step <= last; step++) {
		struct record record = make(
			f, RECORD_PAGE_TOUCH,
			&(struct page_touch){ step, page << 12, mib * MIB, OWNER_NATIVE_HEAP });
		record.frames = &code;
		record.frame_count = step == TOUCH_MADE;
		feed(f, record);
	}
}

static void send_event(struct fixture *f, enum clr_event id)
{
	struct nettrace_type type = { .provider = PROVIDER_CLR, .name = "", .id = id };
	feed(f, (struct record){ f->now_ms * NS_PER_MS,
				 schemas_intern(f->trace.schemas, &type, ORIGIN_STREAM), PID, PID,
				 .payload = buffer_span(&f->payload) });
}

static void put_zeros(struct buffer *payload, size_t count)
{
	while (count--)
		buffer_u8(payload, 0);
}

// All of the heap is in generation 2.
static void collect(struct fixture *f, uint32_t depth, uint64_t size_mib, uint64_t free_mib)
{
	struct buffer *payload = &f->payload;
	payload->size = 0;
	put_zeros(payload, 2 + 6 * 8 + 6 * 4 + 8);
	buffer_le32(payload, GENERATION_COUNT);
	put_zeros(payload, (2 * 10 + 4) * sizeof(uint64_t));
	buffer_le64(payload, free_mib * MIB);
	put_zeros(payload, (5 + 2 * 10) * sizeof(uint64_t));
	send_event(f, CLR_GC_PER_HEAP_HISTORY);
	payload->size = 0;
	buffer_le32(payload, 1);
	buffer_le32(payload, depth);
	send_event(f, CLR_GC_END);
	payload->size = 0;
	put_zeros(payload, 4 * sizeof(uint64_t));
	buffer_le64(payload, size_mib * MIB);
	put_zeros(payload, 5 * 8 + 3 * 4 + 2 + 2 * 8);
	send_event(f, CLR_GC_HEAP_STATS);
}

// "severity id", for each finding.
static struct short_text conclude(struct fixture *f)
{
	assert_null(sink_finish(f->review->analyses, f->now_ms * NS_PER_MS));
	memory_review_conclude(f->review);
	struct short_text text = { 0 };
	array_for_each(finding, &f->review->findings)
		text = text_format("%s%s%s %s", text.text, *text.text ? "; " : "",
				   severity_names[finding->severity], finding->type->id);
	return text;
}

// In MiB.
static uint64_t steady(unsigned step)
{
	return 100 + step;
}

static uint64_t slight(unsigned step)
{
	return 100 + step / 2;
}

static uint64_t levels_off(unsigned step)
{
	return 100 + 2 * min_u64(step, STEPS / 2);
}

static uint64_t waves(unsigned step)
{
	return 100 + 30 * (step % 13);
}

static uint64_t one_step(unsigned step)
{
	return step < 3 * STEPS / 4 ? 100 : 300;
}

static uint64_t given_back(unsigned step)
{
	return step + 1 < STEPS ? 100 + 5 * step : 100;
}

static void only_growth_that_lasts_is_a_warning(void **state)
{
	static const struct {
		const char *name;
		uint64_t (*mib)(unsigned step);
		uint64_t age_ms;
		const char *found;
	} cases[] = {
		{ "steady", steady, 0, "warning native_growth" },
		{ "slight, in an old process", slight, OLD_MS, "warning native_growth" },
		{ "slight, in a young one", slight, 0, "" },
		{ "levels off", levels_off, OLD_MS, "" },
		{ "waves", waves, OLD_MS, "" },
		{ "one step", one_step, OLD_MS, "info native_growth" },
		{ "given back", given_back, OLD_MS, "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f, cases[i].age_ms + 1);
		for (unsigned step = 0; step < STEPS; step++)
			look(&f, OWNER_NATIVE_HEAP, cases[i].mib(step));
		struct short_text found = conclude(&f);
		if (strcmp(found.text, cases[i].found) != 0)
			fail_msg("%s: '%s'", cases[i].name, found.text);
	}
}

static void a_long_watch_keeps_its_floor_in_bounded_memory(void **state)
{
	struct trend trend = { 0 };
	for (uint64_t second = 0; second < 100000; second++)
		trend_add(&trend, second * NS_PER_S, second * KIB + second % 7 * 100 * MIB);
	assert_in_range(trend.points.count, 100, 256);
	struct trend_verdict verdict = trend_judge(&trend, 100000 * NS_PER_S);
	assert_true(verdict.lasting);
	assert_in_range(verdict.growth, 88000 * KIB, 92000 * KIB);
	array_deinit(&trend.points);
}

static void a_heap_leaks_only_if_a_full_collection_leaves_it_larger(void **state)
{
	static const struct {
		const char *name;
		uint64_t (*mib)(unsigned step);
		bool full, all_free;
		const char *found;
	} cases[] = {
		{ "a leak", steady, true, false, "warning heap_growth" },
		{ "no full collection", steady, false, false, "info heap_growth" },
		{ "a warm-up", levels_off, true, false, "" },
		{ "old garbage", waves, true, false, "" },
		{ "fragmentation", steady, true, true, "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f, OLD_MS);
		for (unsigned step = 0; step < STEPS; step++) {
			uint64_t mib = cases[i].mib(step);
			look(&f, OWNER_GC_HEAP, mib);
			collect(&f, cases[i].full && step % 13 == 0 ? 2 : 1, mib,
				cases[i].all_free ? mib - 100 : 0);
		}
		struct short_text found = conclude(&f);
		if (strcmp(found.text, cases[i].found) != 0)
			fail_msg("%s: '%s'", cases[i].name, found.text);
	}
}

static struct short_text growers(const struct fixture *f)
{
	struct grower_list list = memory_rank_growers(f->review->profile, 0, 9);
	struct short_text text = { 0 };
	array_for_each(each, &list)
		text = text_format("%s%s %s %u;", text.text,
				   f->review->profile->frames.items[each->site].title,
				   owner_words[each->owner].name, (unsigned)(each->bytes / MIB));
	array_deinit(&list);
	return text;
}

static void stacks_share_the_growth_and_those_that_mostly_free_come_last(void **state)
{
	FIXTURE(f, 1);
	touch(&f, 0x20, 1, 50, TOUCH_KEPT); // Before the first look.
	look(&f, OWNER_NATIVE_HEAP, 100);
	touch(&f, 0x10, 2, 30, TOUCH_KEPT);
	touch(&f, 0x20, 3, 40, TOUCH_KEPT);
	touch(&f, 0x20, 4, 40, TOUCH_RELEASED);
	touch(&f, 0x20, 5, 40, TOUCH_RELEASED);
	look(&f, OWNER_NATIVE_HEAP, 140);
	touch(&f, 0x10, 6, 9, TOUCH_MADE); // No look has checked it.
	conclude(&f);
	assert_string_equal(growers(&f).text, "App.Leak native_heap 30;App.Busy native_heap 10;");
}

static void a_kill_names_the_limit_and_the_last_touches(void **state)
{
	FIXTURE(f, 1);
	f.reading.limit = 256 * MIB;
	f.reading.limit_version = 2;
	f.reading.limit_cgroup = span_of("/system.slice/shop.service");
	look(&f, OWNER_NATIVE_HEAP, 100);
	touch(&f, 0x10, 2, 150, TOUCH_MADE);
	feed(&f, make(&f, RECORD_EXIT_STATUS, &(struct exit_status){ 0, SIGKILL, 1 }));
	assert_string_equal(conclude(&f).text, "critical memory_limit");
	assert_string_equal(growers(&f).text, "App.Leak unknown 150;");
	const struct finding *finding = f.review->findings.items;
	assert_non_null(
		strstr(finding->sentence, "the limit of 256 MiB on /system.slice/shop.service"));
	assert_non_null(strstr(finding->sentence, "App.Leak"));
	assert_non_null(strstr(finding->advice, "MemoryMax=384M in shop.service"));
}

static struct error *parse_condition(const char *when, struct agent_config **config)
{
	struct short_text text = text_format(
		"targets: {all: true}\nrules: [{name: a, when: %s, do: snapshot}]", when);
	return config_parse(span_of(text.text), config);
}

static void exits_are_chosen_by_their_cause(void **state)
{
	static const struct exit_status ends[] = {
		{ 3, 0, 0 }, { 0, SIGSEGV, 0 }, { 0, SIGKILL, 0 }, { 0, SIGKILL, 1 }
	};
	static const char *const cases[][2] = {
		// The last is an exit of unknown cause.
		{ "process_exit", "xxxxx" },
		{ "{process_exit: {oom_killed: true}}", "...x." },
		{ "{process_exit: {oom_killed: false}}", "xxx.." },
		{ "{process_exit: {signal: any}}", ".xxx." },
		{ "{process_exit: {signal: kill}}", "..xx." },
		{ "{process_exit: {oom_killed: true, signal: [SIGABRT, 11]}}", ".x.x." },
		{ "{process_exit: {oom_killed: false, signal: SIGKILL}}", "..x.." },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct agent_config *config = NULL;
		assert_null(parse_condition(cases[i][0], &config));
		assert_true(config->recording.page_touches);
		char got[ARRAY_SIZE(ends) + 2] = "";
		for (size_t k = 0; k <= ARRAY_SIZE(ends); k++)
			got[k] = ".x"[exit_is_chosen(&config->rules.items[0].when.exit,
						     k < ARRAY_SIZE(ends) ? &ends[k] : NULL)];
		config_release(config);
		assert_string_equal(got, cases[i][1]);
	}
}

static void a_bad_condition_is_refused_with_its_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "memory", "'above' is missing" },
		{ "{memory: {above: 90}}", "needs a unit" },
		{ "{memory: {above: 120%}}", "between 0% and 100%" },
		{ "{memory: {above: nan%}}", "between 0% and 100%" },
		{ "{process_exit: {signal: SIGOOM}}", "'SIGOOM' is not a signal" },
		{ "{process_exit: {signal: 65}}", "'65' is not a signal" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct agent_config *config = NULL;
		struct error *err = parse_condition(cases[i][0], &config);
		if (!err || !strstr(err->message, cases[i][1]))
			fail_msg("%s: %s", cases[i][0], err ? err->message : "taken");
		error_free(err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_growth_that_lasts_is_a_warning),
		cmocka_unit_test(a_long_watch_keeps_its_floor_in_bounded_memory),
		cmocka_unit_test(a_heap_leaks_only_if_a_full_collection_leaves_it_larger),
		cmocka_unit_test(stacks_share_the_growth_and_those_that_mostly_free_come_last),
		cmocka_unit_test(a_kill_names_the_limit_and_the_last_touches),
		cmocka_unit_test(exits_are_chosen_by_their_cause),
		cmocka_unit_test(a_bad_condition_is_refused_with_its_cause),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
