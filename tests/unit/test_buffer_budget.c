#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/stat.h>

#include "collector/diagnostics/buffer_budget.h"
#include "tests/unit/scratch_directory.h"

#define SHARED_ID 7

static struct buffer_lease *take(uint32_t pid, struct memory_limit limit, enum buffer_use use,
				 uint32_t wanted_mb)
{
	struct memory_limits limits = { 0 };
	*array_add(&limits) = limit;
	*array_add(&limits) = (struct memory_limit){ MEMORY_LIMIT_MACHINE, 8192 * MIB, 6000 * MIB };
	return buffer_lease_take_under(pid, limits, use, wanted_mb);
}

static void a_first_session_gets_a_share_of_the_tightest_bound(void **state)
{
	static const struct {
		const char *name;
		uint64_t size_mb, room_mb;
		uint32_t wanted_mb, gets_mb;
	} cases[] = {
		{ "empty", 512, 500, 0, 8 },
		{ "nearly full", 512, 16, 0, 2 },
		{ "full", 512, 0, 0, 1 },
		{ "a small wish", 512, 500, 20, 20 },
		{ "a large wish", 512, 500, 1024, 24 },
		{ "as good as no limit", 1 << 20, 1 << 20, 0, 256 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct memory_limit limit = { 1, cases[i].size_mb * MIB, cases[i].room_mb * MIB };
		struct buffer_lease *lease = take(1, limit, BUFFER_EVENTS, cases[i].wanted_mb);
		if (lease->size_mb != cases[i].gets_mb)
			fail_msg("%s: got %u MB", cases[i].name, lease->size_mb);
		buffer_lease_release(lease);
	}
}

static void all_sessions_under_one_limit_keep_to_its_allowances(void **state)
{
	const uint64_t limit_mb = 2048;
	struct memory_limit limit = { SHARED_ID, limit_mb * MIB, limit_mb * MIB };
	struct buffer_lease *held[40] = { 0 };
	unsigned seed = 1;
	for (int step = 0; step < 5000; step++) {
		struct buffer_lease **slot = &held[rand_r(&seed) % ARRAY_SIZE(held)];
		buffer_lease_release(*slot);
		*slot = take(1 + rand_r(&seed) % 6, limit, rand_r(&seed) % BUFFER_HEAP_WALK,
			     rand_r(&seed) % 4 ? 0 : rand_r(&seed) % 1024);
		uint64_t above_least_mb[2] = { 0 };
		for (size_t i = 0; i < ARRAY_SIZE(held); i++)
			if (held[i] && held[i]->size_mb > 1)
				above_least_mb[held[i]->use == BUFFER_RUNDOWN] += held[i]->size_mb;
		if (max_u64(above_least_mb[0], above_least_mb[1]) > limit_mb / 16)
			fail_msg("step %d: too much is promised", step);
	}
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		buffer_lease_release(held[i]);
}

static void the_gc_of_a_late_comer_has_room_for_its_threads(void **state)
{
	// The limit of all pods on a node, each of which has a limit of its own.
	struct memory_limit node = { SHARED_ID, 16384 * MIB, 16384 * MIB };
	struct buffer_lease *held[100];
	for (uint32_t i = 0; i < ARRAY_SIZE(held); i++) {
		struct memory_limits limits = { 0 };
		*array_add(&limits) = (struct memory_limit){ 100 + i / 2, 256 * MIB, 200 * MIB };
		*array_add(&limits) = node;
		held[i] = buffer_lease_take_under(1 + i / 2, limits,
						  i % 2 ? BUFFER_NAMES : BUFFER_GC, 0);
		assert_int_equal(held[i]->size_mb, i % 2 ? 1 : 8);
	}
	for (size_t i = 0; i < ARRAY_SIZE(held); i++)
		buffer_lease_release(held[i]);
}

static void a_neighbour_under_another_limit_takes_nothing(void **state)
{
	struct buffer_lease *greedy =
		take(1, (struct memory_limit){ 1, 512 * MIB, 512 * MIB }, BUFFER_EVENTS, 1024);
	struct buffer_lease *other =
		take(2, (struct memory_limit){ 2, 512 * MIB, 512 * MIB }, BUFFER_EVENTS, 0);
	assert_int_equal(other->size_mb, 8);
	buffer_lease_release(greedy);
	buffer_lease_release(other);
}

static void write_files(const char *root, const char *const (*files)[2])
{
	for (; (*files)[0]; files++) {
		scoped_free char *path = must_format("%s/%s", root, (*files)[0]);
		FILE *file = fopen(path, "we");
		assert_non_null(file);
		fputs((*files)[1], file);
		fclose(file);
	}
}

static void limits_of_ancestors_are_found_in_both_versions(void **state)
{
	static const char *const version_1[][2] = {
		{ "pod/cgroup.procs", "" },
		{ "pod/memory.limit_in_bytes", "9223372036854771712\n" },
		{ "pod/memory.usage_in_bytes", "700\n" },
		{ "pod/memory.stat",
		  "inactive_file 1\nhierarchical_memory_limit 2000\ntotal_inactive_file 200\n" },
		{ "pod/app/memory.limit_in_bytes", "1000\n" },
		{ "pod/app/memory.usage_in_bytes", "400\n" },
		{ NULL, NULL },
	};
	static const char *const version_2[][2] = {
		{ "pod/cgroup.procs", "" },
		{ "pod/memory.max", "2000\n" },
		{ "pod/memory.high", "max\n" },
		{ "pod/memory.current", "700\n" },
		{ "pod/memory.stat", "anon 500\ninactive_file 200\n" },
		{ "pod/app/memory.max", "max\n" },
		{ "pod/app/memory.high", "1000\n" },
		{ "pod/app/memory.current", "400\n" },
		{ NULL, NULL },
	};
	for (int version = 1; version <= 2; version++) {
		scoped_free char *root = must_format("./v%d", version);
		scoped_free char *pod = must_format("%s/pod", root);
		scoped_free char *app = must_format("%s/app", pod);
		assert_int_equal(mkdir(root, 0700) | mkdir(pod, 0700) | mkdir(app, 0700), 0);
		write_files(root, version == 1 ? version_1 : version_2);
		struct memory_limits limits = { 0 };
		memory_limits_of_cgroup(app, &limits);
		assert_int_equal(limits.count, 2);
		assert_true(limits.items[0].size == 1000 && limits.items[0].room == 600);
		assert_true(limits.items[1].size == 2000 && limits.items[1].room == 1500);
		assert_int_not_equal(limits.items[0].id, limits.items[1].id);
		array_deinit(&limits);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_first_session_gets_a_share_of_the_tightest_bound),
		cmocka_unit_test(all_sessions_under_one_limit_keep_to_its_allowances),
		cmocka_unit_test(the_gc_of_a_late_comer_has_room_for_its_threads),
		cmocka_unit_test(a_neighbour_under_another_limit_takes_nothing),
		cmocka_unit_test_setup_teardown(limits_of_ancestors_are_found_in_both_versions,
						enter_scratch_directory, leave_scratch_directory),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
