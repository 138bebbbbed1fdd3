// Findings on scripted records: when each is made, whom it names, and their order.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <xxhash.h>

#include "collector/analysis/profile/sites.h"
#include "collector/clr/events.h"
#include "collector/output/review.h"
#include "collector/record/builtin.h"
#include "nettrace/base/utf.h"

#define PID 7
#define END_MS 10000
#define POOL "System.Threading.ThreadPoolWorkQueue.Dispatch() "
#define ON_TASK " System.Threading.Tasks.Task.InternalWait()"

struct fixture {
	struct trace trace;
	struct review *review;
	struct buffer payload;
};

static void fixture_deinit(struct fixture *f)
{
	review_destroy(f->review);
	model_destroy(f->trace.model);
	schemas_destroy(f->trace.schemas);
	buffer_deinit(&f->payload);
}

// The stack is written outermost first, with spaces. A frame's module is its first word.
// `sys_` begins a name of the kernel's.
static void feed(struct fixture *f, struct record record, const char *stack)
{
	uint64_t frames[16];
	scoped_free char *names = must_strdup(stack);
	size_t first = ARRAY_SIZE(frames);
	for (char *rest = names, *name; (name = strsep(&rest, " ")) && *name;) {
		frames[--first] = XXH3_64bits(name, strlen(name)) >> 20;
		if (!strncmp(name, "sys_", 4))
			frames[first] |= KERNEL_START;
		struct span module = { (uint8_t *)name,
				       strchr(name, '(') ? strcspn(name, ".") : 0 };
		struct process *process = model_process(f->trace.model, PID);
		if (!model_resolve(f->trace.model, process, frames[first]).symbol)
			model_add_symbol(f->trace.model, process, frames[first], 1, span_of(name),
					 module, span_of(""));
	}
	record.frames = frames + first;
	record.frame_count = ARRAY_SIZE(frames) - first;
	if (record_properties(&record)->declares)
		model_apply(f->trace.model, &record);
	assert_null(f->review->analyses->write(f->review->analyses, &record));
}

static void add(struct fixture *f, double at_ms, uint32_t tid, enum record_kind kind,
		const void *fields, const char *stack)
{
	feed(f,
	     builtin_record(kind, (uint64_t)(at_ms * NS_PER_MS), tid ? PID : 0, tid, fields,
			    &f->payload),
	     stack);
}

// With what is in f->payload.
static void add_event(struct fixture *f, double at_ms, uint32_t tid, enum clr_event id,
		      const char *stack)
{
	struct nettrace_type type = { .provider = PROVIDER_CLR, .name = "", .id = id };
	feed(f,
	     (struct record){ (uint64_t)(at_ms * NS_PER_MS),
			      schemas_intern(f->trace.schemas, &type, ORIGIN_STREAM), PID, tid,
			      .payload = buffer_span(&f->payload) },
	     stack);
}

static struct fixture make_fixture(void)
{
	return (struct fixture){ .trace = { .pointer_size = 8,
					    .cpu_count = 2,
					    .schemas = schemas_create(),
					    .model = model_create(NULL) } };
}

static void start(struct fixture *f)
{
	f->review = review_create(&f->trace, 0);
	add(f, 0, 0, RECORD_CONFIG,
	    &(struct config_info){ .sample_period_ns = 10 * NS_PER_MS,
				   .scheduling = SCHEDULING_FULL },
	    "");
	add(f, 0, PID, RECORD_SESSION, &(struct session_info){ .kinds = span_of("stream") }, "");
}

#define FIXTURE(f)                                                \
	scoped(fixture_deinit) struct fixture f = make_fixture(); \
	start(&(f))

// The ids, in order, each with its method.
static void assert_found(struct fixture *f, uint64_t end_ms, const char *expected)
{
	assert_null(sink_finish(f->review->analyses, end_ms * NS_PER_MS));
	finding_list_rank(&f->review->findings);
	scoped_buffer struct buffer text = { 0 };
	array_for_each(finding, &f->review->findings) {
		const char *method = strstr(finding->evidence_json, "\"method\": \"");
		method = method ? method + strlen("\"method\": \"") : "\"";
		buffer_printf(&text, "%s%s %s %.*s", text.size ? "; " : "",
			      severity_names[finding->severity], finding->type->id,
			      (int)strcspn(method, "\""), method);
	}
	assert_string_equal(buffer_text(&text), expected);
}

static void put_name(struct buffer *payload, const char *name)
{
	utf8_to_utf16(payload, span_of(name));
	buffer_le16(payload, 0);
}

static void begin_lock_wait(struct fixture *f, double at_ms, uint32_t tid, uint64_t lock,
			    uint32_t owner, const char *stack)
{
	f->payload.size = 0;
	buffer_append(&f->payload, (uint8_t[3]){ 0 }, 3);
	buffer_le64(&f->payload, lock);
	buffer_le64(&f->payload, lock);
	buffer_le64(&f->payload, owner);
	add_event(f, at_ms, tid, CLR_CONTENTION_START, stack);
}

static void wait_for(struct fixture *f, double until_ms, uint32_t tid, uint64_t ms,
		     const char *stack)
{
	add(f, until_ms, tid, RECORD_TARGET_SWITCH,
	    &(struct context_switch){ .off_ns = ms * NS_PER_MS }, stack);
}

static void look(struct fixture *f, double at_ms, uint32_t tid, uint64_t waited_ms,
		 const char *stack)
{
	add(f, at_ms, tid, RECORD_THREAD_STACK,
	    &(struct thread_stack){ THREAD_SLEEPING, waited_ms * NS_PER_MS }, stack);
}

static void exceptions_count_once_they_cost_time(void **state)
{
	static const struct {
		unsigned count;
		const char *found;
	} cases[] = { { 900, "" }, { 5000, "warning exceptions Shop.Parse" } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f);
		put_name((f.payload.size = 0, &f.payload), "System.FormatException");
		for (unsigned k = 0; k < cases[i].count; k++)
			add_event(&f, k, 1, CLR_EXCEPTION_THROWN,
				  "Shop.Get() Shop.Parse() System.Int32.Parse()");
		assert_found(&f, END_MS, cases[i].found);
	}
}

#define RETHROW " System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw()"

static void an_await_is_blamed_only_for_what_a_library_threw(void **state)
{
	static const struct {
		const char *origin, *found;
	} cases[] = { { "Shop.Get() Shop.Require()", "warning exceptions Shop.Require" },
		      { "Npgsql.Read()", "warning exceptions Shop.Get" } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f);
		put_name((f.payload.size = 0, &f.payload), "System.IO.IOException");
		const char *stacks[] = { cases[i].origin,	   "Npgsql.Query()" RETHROW,
					 "Npgsql.Query()" RETHROW, "Npgsql.Query()" RETHROW,
					 "Shop.Get()" RETHROW,	   "Shop.Get()" RETHROW };
		for (unsigned k = 0; k < 6000; k++)
			add_event(&f, k, 1, CLR_EXCEPTION_THROWN, stacks[k % ARRAY_SIZE(stacks)]);
		assert_found(&f, END_MS, cases[i].found);
	}
}

static void a_hot_method_is_busy_and_narrow(void **state)
{
	static const struct {
		unsigned every_ms, functions;
		const char *found;
	} cases[] = { { 10, 2, "warning cpu_hot Shop.Find" }, { 100, 2, "" }, { 10, 200, "" } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f);
		for (unsigned k = 0; k < END_MS / cases[i].every_ms; k++)
			add(&f, k * cases[i].every_ms, 1, RECORD_CPU_SAMPLE,
			    &(struct cpu_sample){ 1 },
			    text_format("Shop.Get() Shop.Find() System.F%u()",
					k % cases[i].functions)
				    .text);
		assert_found(&f, END_MS, cases[i].found);
	}
}

static void a_slow_start_of_the_recording_does_not_dilute_it(void **state)
{
	const unsigned since_ms = END_MS * 9 / 10;
	FIXTURE(f);
	add(&f, 0, 0, RECORD_CONFIG,
	    &(struct config_info){ .sample_period_ns = 10 * NS_PER_MS,
				   .since_ns = since_ms * NS_PER_MS },
	    "");
	for (unsigned at_ms = since_ms; at_ms < END_MS; at_ms += 10)
		add(&f, at_ms, 1, RECORD_CPU_SAMPLE, &(struct cpu_sample){ 1 },
		    "Shop.Get() Shop.Find()");
	assert_found(&f, END_MS, "warning cpu_hot Shop.Find");
}

static void hand_offs_are_found_from_the_totals_of_switches(void **state)
{
	static const struct {
		unsigned per_second;
		const char *stack, *found;
	} cases[] = {
		{ 100000, "Shop.Pass() sys_futex", "warning context_switches Shop.Pass" },
		{ 5000, "Shop.Pass() sys_futex", "" },
		{ 100000, "System.Threading.Park() sys_futex", "" },
		{ 100000, "Shop.Reply() System.Net.Sockets.Socket.Send() sys_sendmsg", "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f);
		add(&f, 0, PID, RECORD_DETAIL,
		    &(struct detail){ DETAIL_SWITCHES, DETAIL_IN_PAUSES, DETAIL_ONE }, "");
		for (unsigned ms = 100; ms < END_MS; ms += 100) {
			add(&f, ms, 1, RECORD_CPU_SAMPLE, &(struct cpu_sample){ 1 },
			    cases[i].stack);
			add(&f, ms, 1, RECORD_TOTALS,
			    &(struct totals){ cases[i].per_second / 10, 10 * NS_PER_MS,
					      .blocked_ns = 89 * NS_PER_MS },
			    "");
			wait_for(&f, ms, 1, 1, "");
		}
		assert_found(&f, END_MS, cases[i].found);
	}
}

static void only_the_pools_blocked_threads_starve_it(void **state)
{
	static const struct {
		const char *stack, *found;
	} cases[] = {
		{ POOL "Shop.Total()" ON_TASK, "critical thread_pool_starved Shop.Total" },
		{ "Shop.Worker()" ON_TASK, "" },
		{ "System.Threading.LowLevelLifoSemaphore.Wait()", "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f);
		for (unsigned ms = 100; ms < END_MS; ms += 100)
			for (uint32_t tid = 11; tid < 19; tid++)
				wait_for(&f, ms, tid, 99, cases[i].stack);
		assert_found(&f, END_MS, cases[i].found);
	}
}

static void a_pool_is_full_if_its_workers_always_find_work(void **state)
{
	static const struct {
		unsigned idle_until_ms, idle_waits;
		bool starved;
	} cases[] = { { 0, 0, true }, { END_MS, 1, false }, { END_MS / 4, 10, true } };
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f);
		for (unsigned ms = 100; ms < END_MS; ms += 100) {
			for (uint32_t tid = 11; tid < 13; tid++)
				wait_for(&f, ms, tid, 70,
					 POOL "Shop.Nap() System.Threading.Thread.Sleep()");
			add_event(&f, ms, 11, CLR_POOL_SAMPLE, "");
			for (unsigned n = 0; ms < cases[i].idle_until_ms && n < cases[i].idle_waits;
			     n++)
				add_event(&f, ms, 12, CLR_POOL_WAIT, "");
		}
		assert_found(&f, END_MS,
			     cases[i].starved ? "critical thread_pool_starved Shop.Nap" : "");
	}
}

static void a_wait_with_neither_end_in_the_trace_counts_once(void **state)
{
	FIXTURE(f);
	for (uint32_t tid = 11; tid < 13; tid++)
		look(&f, 10, tid, 60000, POOL "Shop.Ask()" ON_TASK);
	look(&f, 10, 13, 5, POOL "Shop.Brief()" ON_TASK);
	wait_for(&f, 20, 13, 0, "");
	for (uint32_t tid = 11; tid < 13; tid++)
		look(&f, END_MS, tid, 60000 + END_MS - 10, POOL "Shop.Ask()" ON_TASK);
	assert_found(&f, END_MS, "critical stuck_threads Shop.Ask");
	const struct profile *profile = f.review->profile;
	assert_int_equal(profile->values[profile_find_measure(profile, "off_cpu")],
			 (2 * END_MS + 15) * NS_PER_MS);
}

static void a_cycle_is_a_deadlock_only_if_it_lasts(void **state)
{
	static const struct {
		unsigned closed_ms, ended_ms;
		bool lost;
		const char *found;
	} cases[] = {
		{ 9400, 0, false, "critical deadlock Shop.A" },
		{ 9900, 0, false, "" },
		{ 9400, 9500, false, "" },
		{ 9400, 0, true, "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		FIXTURE(f);
		begin_lock_wait(&f, 9000, 11, 0x100, 12, "Shop.A()");
		begin_lock_wait(&f, cases[i].closed_ms, 12, 0x200, 11, "Shop.B()");
		if (cases[i].ended_ms)
			add_event(&f, cases[i].ended_ms, 11, CLR_CONTENTION_STOP, "");
		if (cases[i].lost)
			add(&f, 9600, PID, RECORD_LOSS, &(struct loss){ .count = 1 }, "");
		assert_found(&f, END_MS, cases[i].found);
	}
}

static void a_deadlock_is_shown_although_its_process_exits(void **state)
{
	FIXTURE(f);
	begin_lock_wait(&f, 1000, 11, 0x100, 12, "Shop.Post()");
	begin_lock_wait(&f, 1000, 12, 0x200, 11, "Shop.Post()");
	add(&f, 2000, 11, RECORD_THREAD_EXIT, NULL, "");
	add(&f, 2000, PID, RECORD_PROCESS_EXIT, NULL, "");
	assert_null(sink_finish(f.review->analyses, END_MS * NS_PER_MS));
	finding_list_rank(&f.review->findings);
	assert_true(f.review->findings.count);
	assert_non_null(strstr(f.review->findings.items->sentence,
			       "were, until they exited, in a deadlock for 1.00 s"));
}

static void a_deadlock_is_seen_across_two_stretches(void **state)
{
	FIXTURE(f);
	begin_lock_wait(&f, 9900, 11, 0x100, 12, "Shop.A()");
	assert_found(&f, END_MS, "");
	struct review *earlier = f.review;
	f.review = review_create(&f.trace, END_MS * NS_PER_MS);
	analyses_inherit(f.review->analyses, earlier->analyses);
	review_destroy(earlier);
	begin_lock_wait(&f, 10100, 12, 0x200, 11, "Shop.B()");
	assert_found(&f, 2 * END_MS, "critical deadlock Shop.A; critical lock_contention Shop.A");
}

static void a_lock_comes_before_the_pool_that_it_starves_and_names_its_holder(void **state)
{
	FIXTURE(f);
	const char *waiting = POOL "Shop.Get() System.Threading.Monitor.Enter()";
	for (unsigned ms = 0; ms < END_MS; ms += 100) {
		for (uint32_t tid = 11; tid < 17; tid++)
			begin_lock_wait(&f, ms, tid, 0x100, 20, waiting);
		wait_for(&f, ms + 90, 20, 89,
			 POOL "Shop.Recount() System.Threading.Thread.Sleep()");
		for (uint32_t tid = 11; tid < 17; tid++) {
			wait_for(&f, ms + 95, tid, 94, waiting);
			add_event(&f, ms + 95, tid, CLR_CONTENTION_STOP, "");
		}
	}
	assert_found(&f, END_MS,
		     "critical lock_contention Shop.Get; critical thread_pool_starved Shop.Get");
	assert_non_null(strstr(f.review->findings.items->sentence, "sleeping in Shop.Recount"));
}

static void a_lock_does_not_explain_a_pool_that_waits_for_tasks(void **state)
{
	FIXTURE(f);
	for (unsigned ms = 0; ms < END_MS; ms += 100) {
		begin_lock_wait(&f, ms, 10, 0x100, 20, "Shop.Get()");
		add_event(&f, ms + 80, 10, CLR_CONTENTION_STOP, "");
		for (uint32_t tid = 11; tid < 17; tid++)
			wait_for(&f, ms + 95, tid, 94, POOL "Shop.Total()" ON_TASK);
	}
	assert_found(&f, END_MS,
		     "critical thread_pool_starved Shop.Total; warning lock_contention Shop.Get");
}

// The runtime samples each byte with the same chance.
static void sampled_allocations_add_up_for_any_size(void **state)
{
	unsigned seed = 1;
	for (uint64_t size = 24; size < 8 * MIB; size *= 7) {
		FIXTURE(f);
		double chance = -expm1(-(double)size / (100.0 * KIB));
		uint64_t objects = 0;
		for (int sampled = 0; sampled < 3000; sampled++) {
			objects += 1 + (uint64_t)(log((rand_r(&seed) + 1.0) / (RAND_MAX + 1.0)) /
						  log1p(-chance));
			f.payload.size = 0;
			buffer_append(&f.payload, (uint8_t[14]){ 0 }, 14);
			put_name(&f.payload, "Cart");
			buffer_le64(&f.payload, 0);
			buffer_le64(&f.payload, size);
			add_event(&f, sampled, 1, CLR_ALLOCATION_SAMPLED, "Shop.Add()");
		}
		const struct profile *profile = f.review->profile;
		assert_in_range(profile->values[profile_find_measure(profile, "allocations")],
				objects * size * 94 / 100, objects * size * 106 / 100);
	}
}

static void causes_always_come_before_their_symptoms(void **state)
{
	unsigned seed = 1;
	for (int round = 0; round < 2000; round++) {
		scoped(finding_list_deinit) struct finding_list list = { 0 };
		for_each_finding_type(type)
			for (uint64_t serial = 1; serial <= 2; serial++)
				if (rand_r(&seed) % 2)
					finding_list_add(&list, &(struct finding){
									type, rand_r(&seed) % 3,
									rand_r(&seed) % 100 / 100.0,
									serial, PID, "", "", "",
									.evidence_json = "{}" });
		size_t count = list.count;
		finding_list_rank(&list);
		assert_int_equal(list.count, count);
		array_for_each(cause, &list)
			for (const struct finding *before = list.items; before < cause; before++)
				assert_false(cause->severity && cause->serial == before->serial &&
					     strstr(cause->type->symptoms ?: "",
						    text_format("%s ", before->type->id).text));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exceptions_count_once_they_cost_time),
		cmocka_unit_test(an_await_is_blamed_only_for_what_a_library_threw),
		cmocka_unit_test(a_hot_method_is_busy_and_narrow),
		cmocka_unit_test(a_slow_start_of_the_recording_does_not_dilute_it),
		cmocka_unit_test(hand_offs_are_found_from_the_totals_of_switches),
		cmocka_unit_test(only_the_pools_blocked_threads_starve_it),
		cmocka_unit_test(a_pool_is_full_if_its_workers_always_find_work),
		cmocka_unit_test(a_wait_with_neither_end_in_the_trace_counts_once),
		cmocka_unit_test(a_cycle_is_a_deadlock_only_if_it_lasts),
		cmocka_unit_test(a_deadlock_is_shown_although_its_process_exits),
		cmocka_unit_test(a_deadlock_is_seen_across_two_stretches),
		cmocka_unit_test(a_lock_comes_before_the_pool_that_it_starves_and_names_its_holder),
		cmocka_unit_test(a_lock_does_not_explain_a_pool_that_waits_for_tasks),
		cmocka_unit_test(sampled_allocations_add_up_for_any_size),
		cmocka_unit_test(causes_always_come_before_their_symptoms),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
