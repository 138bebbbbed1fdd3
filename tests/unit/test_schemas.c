#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/base/memory.h"
#include "collector/record/schema.h"

static const struct schema *intern(struct schemas *schemas, struct schema_holder *holder,
				   const char *provider, uint32_t id)
{
	struct nettrace_type type = { .provider = provider, .name = "Event", .id = id };
	return schemas_intern_for(schemas, holder, &type, ORIGIN_STREAM);
}

// Returns how many it got.
static uint32_t take_all(struct schemas *schemas, struct schema_holder *holder, unsigned process)
{
	scoped_free char *provider = must_format("Greedy%u", process);
	uint32_t count = 0;
	while (intern(schemas, holder, provider, count))
		count++;
	return count;
}

static void greedy_processes_leave_room_for_others_and_for_their_runtime(void **state)
{
	struct schemas *schemas = schemas_create();
	struct schema_holder holders[50] = { 0 };
	assert_int_equal(take_all(schemas, &holders[0], 0), 8192);
	for (unsigned i = 1; i < ARRAY_SIZE(holders); i++) {
		assert_true(take_all(schemas, &holders[i], i) >= 256);
		assert_non_null(intern(schemas, &holders[i], PROVIDER_CLR, i));
	}
	for (size_t i = 0; i < ARRAY_SIZE(holders); i++)
		schemas_release(schemas, &holders[i], 0);
	schemas_destroy(schemas);
}

static void processes_can_come_and_go_for_ever(void **state)
{
	struct schemas *schemas = schemas_create();
	struct schema_holder staying = { 0 };
	const struct schema *shared = intern(schemas, &staying, "Shared", 1);
	for (unsigned process = 0; process < 20; process++) {
		struct schema_holder holder = { 0 };
		assert_ptr_equal(intern(schemas, &holder, "Shared", 1), shared);
		// The last one's types are not forgotten yet, which costs a few.
		assert_in_range(take_all(schemas, &holder, process), 8100, 8191);
		schemas_release(schemas, &holder, process);
		schemas_forget(schemas, process);
	}
	assert_string_equal(shared->type.provider, "Shared");
	schemas_release(schemas, &staying, 0);
	schemas_destroy(schemas);
}

static void a_type_stays_until_its_last_holder_has_been_gone_long_enough(void **state)
{
	struct schemas *schemas = schemas_create();
	struct schema_holder first = { 0 }, second = { 0 };
	const struct schema *schema = intern(schemas, &first, "Shop", 1);
	uint32_t index = schema->index;
	intern(schemas, &second, "Shop", 1);
	schemas_release(schemas, &first, 10);
	schemas_forget(schemas, 15);
	schemas_release(schemas, &second, 20);
	schemas_forget(schemas, 20);
	assert_int_not_equal(intern(schemas, NULL, "Permanent", 1)->index, index);
	assert_string_equal(schema->type.provider, "Shop");
	schemas_forget(schemas, 21);
	assert_int_equal(intern(schemas, NULL, "Next", 1)->index, index);
	schemas_destroy(schemas);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(greedy_processes_leave_room_for_others_and_for_their_runtime),
		cmocka_unit_test(processes_can_come_and_go_for_ever),
		cmocka_unit_test(a_type_stays_until_its_last_holder_has_been_gone_long_enough),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
