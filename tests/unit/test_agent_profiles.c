// Continuous profiles on scripted records, read back from their encoding.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pprof.pb-c.h>
#include <zlib.h>

#include "collector/agent/profiles/tally.h"
#include "collector/clr/events.h"
#include "collector/http/json_tree.h"

#define UID "0a1b2c3d-0000-4000-8000-123456789abc"
#define CONTAINER "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
#define IN_POD "/kubepods/pod" UID "/" CONTAINER
#define PERIOD_NS (10 * NS_PER_MS)
#define LIBRARY 0x10000

struct fixture {
	struct trace trace;
	struct tally_setting setting;
	struct tally *tally;
	struct buffer payload;
	uint64_t now_ns;
	Pprof__Profile *read;
	struct buffer plain; // What `read` was made from.
};

static int set_up(void **state)
{
	struct fixture *f = *state = must_new(struct fixture);
	f->trace = (struct trace){ .start_unix_ns = 1000 * NS_PER_S,
				   .pointer_size = 8,
				   .live = true,
				   .schemas = schemas_create(),
				   .model = model_create(NULL) };
	f->setting = (struct tally_setting){ &f->trace, .pods = pods_create() };
	struct record config =
		builtin_record(RECORD_CONFIG, 0, 0, 0,
			       &(struct config_info){ .sample_period_ns = PERIOD_NS }, &f->payload);
	model_apply(f->trace.model, &config);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	pprof__profile__free_unpacked(f->read, NULL);
	tally_destroy(f->tally);
	pods_destroy(f->setting.pods);
	model_destroy(f->trace.model);
	schemas_destroy(f->trace.schemas);
	buffer_deinit(&f->payload);
	buffer_deinit(&f->plain);
	free(f);
	return 0;
}

static void declare(struct fixture *f, enum record_kind kind, uint32_t pid, const void *fields)
{
	struct record record = builtin_record(kind, f->now_ns, pid, pid, fields, &f->payload);
	model_apply(f->trace.model, &record);
	tally_write(f->tally, &record);
}

static void start_process(struct fixture *f, uint32_t pid, const char *cgroup, const char *build_id)
{
	declare(f, RECORD_PROCESS, pid,
		&(struct process_info){ .name = span_of("Cart"), .cgroup = span_of(cgroup) });
	declare(f, RECORD_MAPPING, pid,
		&(struct mapping_info){ LIBRARY, 2 * LIBRARY, span_of("/lib/libz.so"), 0x1000,
					.build_id = span_of(build_id) });
}

static void put_pod(struct fixture *f, const char *record)
{
	scoped_json json_t *pod = json_pack(
		"{s{ss ss ss s{ss}} s{s[{ss ss}]}}", "metadata", "name", "cart-1", "namespace",
		"shop", "uid", UID, "annotations", POD_RECORD_ANNOTATION, record, "status",
		"containerStatuses", "name", "app", "containerID", "containerd://" CONTAINER);
	pods_put(f->setting.pods, pod);
}

static void delete_pods(struct fixture *f)
{
	pods_begin_listing(f->setting.pods);
	pods_end_listing(f->setting.pods);
}

static void sample(struct fixture *f, uint32_t pid, uint64_t address)
{
	struct record record = builtin_record(RECORD_CPU_SAMPLE, f->now_ns, pid, pid,
					      &(struct cpu_sample){ 1 }, &f->payload);
	record.frames = &address;
	record.frame_count = 1;
	tally_write(f->tally, &record);
}

static void lock_event(struct fixture *f, uint32_t pid, enum clr_event id, uint64_t address)
{
	struct nettrace_type type = { .provider = PROVIDER_CLR, .name = "", .id = id };
	uint64_t frames[] = { LIBRARY + address % 1000, LIBRARY + address / 1000 };
	tally_write(f->tally,
		    &(struct record){ f->now_ns,
				      schemas_intern(f->trace.schemas, &type, ORIGIN_STREAM), pid,
				      pid, .frames = frames,
				      .frame_count = address ? ARRAY_SIZE(frames) : 0 });
}

static void wait_once(struct fixture *f, uint32_t pid, uint64_t address)
{
	lock_event(f, pid, CLR_CONTENTION_START, address);
	f->now_ns += NS_PER_US;
	lock_event(f, pid, CLR_CONTENTION_STOP, address);
}

static void read_back(struct fixture *f, const struct tally *tally)
{
	scoped(output_stream_deinit) struct output_stream stream;
	output_stream_init(&stream, NULL);
	assert_null(tally_export(tally, &(struct id_list){ 0 }, &stream));
	f->plain.size = 0;
	z_stream gzip = { stream.pending.data, (uInt)stream.pending.size,
			  .next_out = buffer_reserve(&f->plain, 16 * MIB), .avail_out = 16 * MIB };
	assert_int_equal(inflateInit2(&gzip, 15 + 16), Z_OK);
	assert_int_equal(inflate(&gzip, Z_FINISH), Z_STREAM_END);
	f->plain.size = gzip.total_out;
	inflateEnd(&gzip);
	pprof__profile__free_unpacked(f->read, NULL);
	f->read = must(pprof__profile__unpack(NULL, f->plain.size, f->plain.data));
	// Parca refuses any other ids.
	for (size_t i = 0; i < f->read->n_mappings; i++)
		assert_int_equal(f->read->mappings[i]->id, i + 1);
	for (size_t i = 0; i < f->read->n_locations; i++)
		assert_true(f->read->locations[i]->id == i + 1 &&
			    f->read->functions[i]->id == i + 1);
}

static void finish(struct fixture *f)
{
	tally_finish(f->tally, f->now_ns);
	read_back(f, f->tally);
}

static void turn_over(struct fixture *f)
{
	struct tally *finished = f->tally;
	f->tally = tally_turn_over(finished, f->now_ns);
	read_back(f, finished);
	tally_destroy(finished);
}

static bool mentions(const struct fixture *f, const char *text)
{
	return memmem(f->plain.data, f->plain.size, text, strlen(text));
}

static int64_t number_of(const struct fixture *f, const Pprof__Sample *entry, const char *key)
{
	for (size_t i = 0; i < entry->n_labels; i++)
		if (strcmp(f->read->strings[entry->labels[i]->key], key) == 0)
			return entry->labels[i]->number;
	return 0;
}

struct sums {
	int64_t count, value, since;
};

static struct sums sums_of(const struct fixture *f, uint32_t pid)
{
	struct sums sums = { 0 };
	for (size_t i = 0; i < f->read->n_samples; i++) {
		const Pprof__Sample *entry = f->read->samples[i];
		if (number_of(f, entry, "pid") == pid)
			sums = (struct sums){ sums.count + entry->values[0],
					      sums.value + entry->values[1],
					      number_of(f, entry, "since") };
	}
	return sums;
}

static void two_builds_of_a_library_are_two_mappings(void **state)
{
	struct fixture *f = *state;
	f->tally = tally_create(&f->setting, SCRAPE_CPU, 0, NS_PER_S);
	start_process(f, 1, "/", "\x11\x11");
	start_process(f, 2, "/", "\x22\x22");
	sample(f, 1, LIBRARY + 0x20);
	sample(f, 2, LIBRARY + 0x20);
	f->now_ns = NS_PER_S;
	sample(f, 1, LIBRARY + 0x30);
	finish(f);
	assert_int_equal(f->read->n_mappings, 2);
	assert_int_equal(f->read->n_comments, 0);
	for (size_t i = 0; i < 2; i++) {
		assert_string_equal(f->read->strings[f->read->mappings[i]->build_id],
				    i ? "2222" : "1111");
		assert_int_equal(f->read->locations[i]->address, 0x1020);
		assert_int_equal(sums_of(f, i + 1).value, PERIOD_NS);
	}
}

static void only_a_pod_that_is_known_to_be_wanted_appears(void **state)
{
	static const struct filter elsewhere = { .namespace_name = "bank" };
	static const struct {
		const char *name, *record, *later;
		const struct filter *only;
		bool deleted, shown;
		size_t comments;
	} cases[] = {
		{ "known", "true", .shown = true },
		{ "deleted", "true", .deleted = true, .shown = true },
		{ "named late", NULL, "true", .shown = true },
		{ "not known", .comments = 1 },
		{ "opted out late", "true", "false", .shown = false },
		{ "opted out and in again", "false", "true", .shown = false },
		{ "opted out and deleted", "true", "false", .deleted = true },
		{ "not selected", "true", .only = &elsewhere },
	};
	struct fixture *f = *state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		delete_pods(f);
		f->setting.only_pods = cases[i].only;
		tally_destroy(f->tally);
		f->tally = tally_create(&f->setting, SCRAPE_CPU, f->now_ns, f->now_ns + NS_PER_S);
		start_process(f, 1, IN_POD, "\x11");
		sample(f, 1, LIBRARY);
		const char *steps[] = { cases[i].record, cases[i].later };
		for (size_t k = 0; k < ARRAY_SIZE(steps); k++) {
			if (steps[k])
				put_pod(f, steps[k]);
			tally_identify(f->tally);
		}
		if (cases[i].deleted)
			delete_pods(f);
		f->now_ns += NS_PER_S;
		finish(f);
		if (mentions(f, "cart-1") != cases[i].shown ||
		    mentions(f, "libz") != cases[i].shown ||
		    f->read->n_comments != cases[i].comments)
			fail_msg("%s", cases[i].name);
	}
}

static void what_is_lacking_is_said(void **state)
{
	struct fixture *f = *state;
	f->tally = tally_create(&f->setting, SCRAPE_CPU, 0, 10 * NS_PER_S);
	static const char *const sources[] = { "samples", "sched", "samples" };
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		declare(f, RECORD_LOSS, 0,
			&(struct loss){ 7, .source = span_of(sources[i]), span_of("buffer_full") });
	f->now_ns = 4 * NS_PER_S;
	finish(f);
	assert_true(mentions(f, "lost 14 samples (buffer_full)") && mentions(f, "is behind"));
	assert_int_equal(f->read->duration_ns, 4 * NS_PER_S);
}

static void a_wait_across_scrapes_counts_once_and_whole(void **state)
{
	struct fixture *f = *state;
	f->tally = tally_create(&f->setting, SCRAPE_CONTENTION, 0, 0);
	lock_event(f, 1, CLR_CONTENTION_START, 5);
	for (int i = 0; i < 2; i++) {
		f->now_ns += NS_PER_S;
		turn_over(f);
		assert_int_equal(f->read->n_samples, 0);
	}
	lock_event(f, 1, CLR_CONTENTION_STOP, 5);
	for (int i = 0; i < 2; i++) {
		f->now_ns += NS_PER_S;
		turn_over(f);
		assert_true(sums_of(f, 1).count == 1 && sums_of(f, 1).value == 2 * NS_PER_S);
		assert_int_equal(f->read->duration_ns, 0);
	}
}

static void what_the_budget_thins_keeps_its_weight_and_its_stacks(void **state)
{
	struct fixture *f = *state;
	f->tally = tally_create(&f->setting, SCRAPE_CONTENTION, 0, 0);
	declare(f, RECORD_DETAIL, 1,
		&(struct detail){ DETAIL_CONTENTION, DETAIL_SAMPLED, 10 * DETAIL_ONE });
	wait_once(f, 1, 5);
	for (int i = 2; i < 5; i++) {
		turn_over(f);
		wait_once(f, 1, 0);
		turn_over(f);
		assert_int_equal(sums_of(f, 1).count, 10 * i);
		assert_true(mentions(f, "estimated") && !mentions(f, "[no stack]"));
	}
}

static void totals_keep_the_dead_for_a_while(void **state)
{
	struct fixture *f = *state;
	put_pod(f, "true");
	f->tally = tally_create(&f->setting, SCRAPE_CONTENTION, 0, 0);
	start_process(f, 1, IN_POD, "");
	wait_once(f, 1, 5);
	wait_once(f, 2, 5);
	tally_identify(f->tally);
	declare(f, RECORD_PROCESS_EXIT, 1, NULL);
	delete_pods(f);
	for (int i = 0; i < 4; i++) {
		turn_over(f);
		assert_int_equal(sums_of(f, 1).count, i < 3);
		assert_int_equal(mentions(f, "cart-1"), i < 3);
		assert_int_equal(sums_of(f, 2).count, 1);
		f->now_ns += TALLY_LINGER_NS / 2;
		start_process(f, 1, "/", "");
	}
}

static void a_process_with_endless_stacks_costs_no_other_its_totals(void **state)
{
	struct fixture *f = *state;
	f->tally = tally_create(&f->setting, SCRAPE_CONTENTION, 0, 0);
	wait_once(f, 1, 5);
	for (uint64_t i = 1; i <= 2 * TALLY_MAX_STACKS; i++)
		wait_once(f, 2, i);
	turn_over(f);
	assert_true(mentions(f, "too many distinct stacks"));
	assert_int_equal(sums_of(f, 2).count, 2 * TALLY_MAX_STACKS);
	struct sums quiet = sums_of(f, 1), loud = sums_of(f, 2);
	wait_once(f, 1, 6);
	wait_once(f, 2, 6);
	turn_over(f);
	assert_true(mentions(f, "begun again") && !mentions(f, "[cut]"));
	assert_true(sums_of(f, 1).count == 2 && sums_of(f, 1).since == quiet.since);
	assert_true(sums_of(f, 2).count == 1 && sums_of(f, 2).since > loud.since);
}

static void beyond_its_size_a_profile_counts_what_it_leaves_out(void **state)
{
	struct fixture *f = *state;
	f->tally = tally_create(&f->setting, SCRAPE_CPU, 0, NS_PER_S);
	for (uint32_t pid = 1; pid <= 20000; pid++)
		sample(f, pid, 5);
	f->now_ns = NS_PER_S;
	finish(f);
	assert_in_range(f->read->n_samples, 1000, 19000);
	assert_true(mentions(
		f, text_format("no room for %s events", text_count(20000 - f->read->n_samples).text)
			   .text));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(two_builds_of_a_library_are_two_mappings),
		TEST(only_a_pod_that_is_known_to_be_wanted_appears),
		TEST(what_is_lacking_is_said),
		TEST(a_wait_across_scrapes_counts_once_and_whole),
		TEST(what_the_budget_thins_keeps_its_weight_and_its_stacks),
		TEST(totals_keep_the_dead_for_a_while),
		TEST(a_process_with_endless_stacks_costs_no_other_its_totals),
		TEST(beyond_its_size_a_profile_counts_what_it_leaves_out),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
