// What is asked of a runtime for requests, and what is kept of its answers.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/analysis/requests/internal.h"
#include "collector/clr/providers.h"
#include "collector/clr/sql.h"
#include "collector/diagnostics/plan.h"
#include "nettrace/base/utf.h"

static void literals_leave_sql(void **state)
{
	static const struct {
		const char *sql, *redacted, *table;
	} cases[] = {
		{ "SELECT a FROM t1 WHERE b = 7 AND c = 'it''s'",
		  "SELECT a FROM t1 WHERE b = ? AND c = ?", "t1" },
		{ "select *\n  from \"public\".\"Lines\" where id in (1, 2,3) -- x 'y",
		  "select * from \"public\".\"Lines\" where id in (?)", "Lines" },
		{ "UPDATE [dbo].[Users] SET pin = N'1234', n = 0x1F, f = .5e3",
		  "UPDATE [dbo].[Users] SET pin = ?, n = ?, f = ?", "Users" },
		{ "INSERT INTO `k` VALUES ($1, @p0, $$a'b$$, $t$c$$d$t$)",
		  "INSERT INTO `k` VALUES ($1, @p0, ?)", "k" },
		{ "SELECT /* a /* nested */ secret */ 1", "SELECT ?", "" },
		{ "SELECT 'a\\'b', 'secret' FROM t", "SELECT ?", "" },
		{ "SELECT 'no end", "SELECT ?", "" },
		{ "SELECT x FROM (SELECT x FROM inner_one) q",
		  "SELECT x FROM (SELECT x FROM inner_one) q", "inner_one" },
		{ "", "", "" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_buffer struct buffer out = { 0 };
		sql_append_redacted(&out, span_of(cases[i].sql));
		assert_string_equal(buffer_text(&out), cases[i].redacted);
		assert_true(span_equals(sql_first_table(buffer_span(&out)), cases[i].table));
	}
}

static void no_random_statement_keeps_a_string(void **state)
{
	static const char *const parts[] = { "SELECT ",
					     "x",
					     ", ",
					     "(",
					     ")",
					     " 12 ",
					     " $1 ",
					     "\n",
					     " 'secret' ",
					     " 'a''secret' ",
					     " E'\\'secret' ",
					     " $q$ 'secret $q$ ",
					     " /* secret */ ",
					     " -- secret\n",
					     " \"it's\" " };
	for (unsigned seed = 0; seed < 2000; seed++) {
		scoped_buffer struct buffer sql = { 0 };
		scoped_buffer struct buffer out = { 0 };
		unsigned random = seed;
		for (int i = 0; i < 12; i++)
			buffer_puts(&sql, parts[(size_t)rand_r(&random) % ARRAY_SIZE(parts)]);
		sql_append_redacted(&out, buffer_span(&sql));
		if (strstr(buffer_text(&out), "secret"))
			fail_msg("%s gives %s", buffer_text(&sql), buffer_text(&out));
	}
}

static void put_texts(struct buffer *out, const char *const *texts)
{
	for (; *texts; texts++) {
		utf8_to_utf16(out, span_of(*texts));
		buffer_le16(out, 0);
	}
}

#define PUT_TEXTS(out, ...) put_texts(out, (const char *[]){ __VA_ARGS__, NULL })

static void a_query_string_leaves_a_call_and_the_rest_stays(void **state)
{
	scoped_buffer struct buffer payload = { 0 };
	scoped_buffer struct buffer wanted = { 0 };
	scoped_buffer struct buffer storage = { 0 };
	for (struct buffer *out = &payload; out; out = out == &payload ? &wanted : NULL) {
		PUT_TEXTS(out, "http", "tax");
		buffer_le32(out, 80);
		PUT_TEXTS(out, out == &payload ? "/rates?key=secret" : "/rates?");
		buffer_le32(out, 0x01010101);
	}
	struct span redacted = request_event_redact(HTTP_START, buffer_span(&payload), &storage);
	assert_int_equal(redacted.size, wanted.size);
	assert_memory_equal(redacted.data, wanted.data, wanted.size);
	payload.size -= 6;
	assert_int_equal(request_event_redact(HTTP_START, buffer_span(&payload), &storage).size, 0);
}

static void what_another_tool_s_spec_brings_is_dropped(void **state)
{
	scoped_buffer struct buffer payload = { 0 };
	scoped_buffer struct buffer storage = { 0 };
	PUT_TEXTS(&payload, "Microsoft.AspNetCore", "Start");
	buffer_le16(&payload, 2);
	PUT_TEXTS(&payload, "StatusCode", "200", "QueryString", "?key=secret");
	assert_int_equal(
		request_event_redact(DIAGNOSTIC_EVENT, buffer_span(&payload), &storage).size, 0);
}

static void a_provider_that_the_user_names_is_the_user_s(void **state)
{
	static const char *const orders[] = { "database,requests", "requests,database" };
	for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
		struct recording_config config;
		recording_config_init(&config);
		assert_null(presets_apply(&config, orders[i]));
		scoped(session_plan_deinit) struct session_plan plan;
		session_plan_init(&plan, &config, true, SESSION_STREAM);
		const struct provider *source =
			providers_find(&plan.streamed, PROVIDER_DIAGNOSTIC_SOURCE);
		assert_non_null(strstr(source->arguments, "SqlClientDiagnosticListener"));
		assert_null(strstr(source->arguments, "EndRequest"));
		const struct provider *tasks = providers_find(&plan.streamed, PROVIDER_TASKS);
		assert_int_equal(tasks->keywords, 0x40088);
		assert_true(provider_allows_id(tasks, 7));
		assert_non_null(providers_find(&plan.requests, PROVIDER_HOSTING));
		assert_null(providers_find(&plan.requests, PROVIDER_TASKS));
		providers_deinit(&config.providers);
	}
}

static void an_activity_s_parent_is_a_beginning_of_its_path(void **state)
{
	// The first bytes of a request's id, and of a child's.
	static const uint8_t cases[][2][16] = {
		{ { 0x14 }, { 0x14, 0x10 } },
		{ { 0x1c, 0x2a }, { 0x1c, 0x2a, 0x20 } },
		{ { 0x1d, 0x00, 0x01 }, { 0x1d, 0x00, 0x01, 0xc0, 0x0b } },
		{ { 0x11, 0xc1, 0x2c }, { 0x11, 0xc1, 0x2c, 0x00, 0x10 } },
		{ { 0x11, 0xe0, 0x00, 0x00, 0x01 }, { 0x11, 0xe0, 0x00, 0x00, 0x01, 0x10 } },
	};
	uint64_t earlier = 0;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct activity_path parent, child;
		activity_path_read(&parent, (struct span){ cases[i][0], 16 });
		activity_path_read(&child, (struct span){ cases[i][1], 16 });
		assert_int_equal(child.depth, parent.depth + 1);
		assert_int_equal(child.keys[parent.depth - 1], activity_key(&parent));
		assert_int_not_equal(activity_key(&parent), earlier);
		earlier = activity_key(&parent);
	}
}

static void ids_are_folded_out_of_paths(void **state)
{
	static const char *const cases[][2] = {
		{ "/cart/7", "/cart/{id}" },
		{ "/api/v2/oauth2/", "/api/v2/oauth2/" },
		{ "/o/0f8fad5b-d9cb-469f-a165-70867728950e/lines/A-1043", "/o/{id}/lines/{id}" },
		{ "/day/2027-01-02/facade", "/day/{id}/facade" },
		{ "/google.ads.v2024.Rates/Quote", "/google.ads.v2024.Rates/Quote" },
		{ "/", "/" },
		{ "//a", "//a" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_buffer struct buffer out = { 0 };
		path_append_folded(&out, span_of(cases[i][0]));
		assert_string_equal(buffer_text(&out), cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(literals_leave_sql),
		cmocka_unit_test(no_random_statement_keeps_a_string),
		cmocka_unit_test(a_query_string_leaves_a_call_and_the_rest_stays),
		cmocka_unit_test(what_another_tool_s_spec_brings_is_dropped),
		cmocka_unit_test(a_provider_that_the_user_names_is_the_user_s),
		cmocka_unit_test(an_activity_s_parent_is_a_beginning_of_its_path),
		cmocka_unit_test(ids_are_folded_out_of_paths),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
