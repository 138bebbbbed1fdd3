#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/auxv.h>

#include "collector/base/memory.h"
#include "collector/base/text.h"
#include "nettrace/base/utf.h"

#define REFUSED UINT64_MAX

static void quantities_parse_or_are_refused(void **state)
{
	static const struct {
		struct error *(*parse)(const char *, uint64_t *);
		const char *text;
		uint64_t value;
	} cases[] = {
		{ parse_duration, "30s", 30 * NS_PER_S },
		{ parse_duration, "1.5", 1500 * NS_PER_MS },
		{ parse_duration, "100us", 100 * NS_PER_US },
		{ parse_duration, "5m", 300 * NS_PER_S },
		{ parse_duration, "00:01:30", 90 * NS_PER_S },
		{ parse_duration, "01:00:00:01", 86401 * NS_PER_S },
		{ parse_duration, "00:30", REFUSED },
		{ parse_duration, "1:2:3:4:5", REFUSED },
		{ parse_duration, "-1s", REFUSED },
		{ parse_duration, "1e3", REFUSED },
		{ parse_duration, "", REFUSED },
		{ parse_duration, "999999999999d", REFUSED },
		{ parse_size, "32MiB", 32 * MIB },
		{ parse_size, "2 GB", 2000000000 },
		{ parse_size, "512", 512 },
		{ parse_size, "3 apples", REFUSED },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t value = 0;
		struct error *err = cases[i].parse(cases[i].text, &value);
		if ((err ? REFUSED : value) != cases[i].value)
			fail_msg("'%s' was misread", cases[i].text);
		error_free(err);
	}
}

static void quantities_print_briefly(void **state)
{
	assert_string_equal(text_duration(863 * NS_PER_MS).text, "863 ms");
	assert_string_equal(text_duration(1250 * NS_PER_MS).text, "1.25 s");
	assert_string_equal(text_size(3 * MIB / 2).text, "1.50 MiB");
	assert_string_equal(text_count(1007151).text, "1,007,151");
}

static void names_stay_text(void **state)
{
	assert_string_equal(text_printable("a\033[2J\n\xff\xc2\x9b").text,
			    "a\\x1b[2J\\x0a\xef\xbf\xbd\\x9b");
	scoped_buffer struct buffer json = { 0 };
	text_append_json(&json, span_of("</script>\"\\\n"));
	assert_string_equal(buffer_text(&json), "\"\\u003c/script>\\\"\\\\\\u000a\"");
}

static void every_code_point_survives_utf16(void **state)
{
	scoped_buffer struct buffer utf8 = { 0 }, utf16 = { 0 }, back = { 0 };
	for (uint32_t code_point = 0; code_point <= 0x10ffff; code_point += 7)
		if (code_point < 0xd800 || code_point > 0xdfff)
			utf8_append(&utf8, code_point);
	utf8_to_utf16(&utf16, buffer_span(&utf8));
	utf16_to_utf8(&back, buffer_span(&utf16));
	assert_int_equal(back.size, utf8.size);
	assert_memory_equal(back.data, utf8.data, utf8.size);
}

static void the_map_agrees_with_a_plain_table(void **state)
{
	scoped(map_deinit) struct map map = { 0 };
	void *table[300] = { 0 };
	unsigned random = 1;
	for (uintptr_t step = 1; step < 50000; step++) {
		uint64_t key = rand_r(&random) % ARRAY_SIZE(table);
		assert_ptr_equal(map_get(&map, key << 32), table[key]);
		if (rand_r(&random) % 2)
			must_put(&map, key << 32, table[key] = MAP_VALUE(step));
		else
			assert_ptr_equal(map_remove(&map, key << 32), take_ptr(&table[key]));
	}
}

// The kernel's 16 random bytes become the stack canary and the guard of saved pointers.
static void a_maps_multiplier_does_not_give_away_the_stack_canary(void **state)
{
	uint64_t secrets[2];
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	memcpy(secrets, (const void *)getauxval(AT_RANDOM), sizeof(secrets));
	scoped(map_deinit) struct map map = { 0 };
	must_put(&map, 1, &map);
	uint64_t seed = map.multiplier ^ (uintptr_t)map.slots * 0x9e3779b97f4a7c15u;
	assert_int_not_equal(seed >> 8, secrets[0] >> 8);
	assert_int_not_equal(seed >> 8, secrets[1] >> 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_parse_or_are_refused),
		cmocka_unit_test(quantities_print_briefly),
		cmocka_unit_test(names_stay_text),
		cmocka_unit_test(every_code_point_survives_utf16),
		cmocka_unit_test(the_map_agrees_with_a_plain_table),
		cmocka_unit_test(a_maps_multiplier_does_not_give_away_the_stack_canary),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
