#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "collector/agent/artifacts/aws_answer.h"

#define ANSWER(token, expiration)                                                           \
	"<Credentials><AccessKeyId>id</AccessKeyId><SecretAccessKey>a/+=</SecretAccessKey>" \
	"<SessionToken>" token "</SessionToken><Expiration>" expiration "</Expiration>"

static void keys_are_taken_only_from_a_whole_answer(void **state)
{
	static const struct {
		const char *answer, *complaint;
	} cases[] = {
		{ ANSWER("t", "2001-09-09T01:46:40Z"), NULL },
		{ ANSWER("\n  t\n", "2001-09-09T01:46:40.123456Z"), NULL },
		{ ANSWER("t", "2001-09-09T03:46:40+02:00"), NULL },
		{ ANSWER("t", "2001-09-09T01:46:40"), "Expiration" },
		{ ANSWER("t", ""), "Expiration" },
		{ ANSWER("", "2001-09-09T01:46:40Z"), "no SessionToken" },
		{ ANSWER("t\r\nHost: other", "2001-09-09T01:46:40Z"), "character" },
		{ "<AccessKeyId>cut", "no AccessKeyId" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(aws_keys_deinit) struct aws_keys keys = { 0 };
		struct error *err = aws_answer_keys(cases[i].answer, &keys);
		if (cases[i].complaint) {
			assert_non_null(err);
			assert_non_null(strstr(err->message, cases[i].complaint));
			assert_null(keys.id);
			error_free(err);
			continue;
		}
		assert_null(err);
		assert_string_equal(keys.secret, "a/+=");
		assert_string_equal(keys.session_token, "t");
		assert_int_equal(keys.expires_unix_ns, 1000000000 * NS_PER_S);
	}
}

static void a_400_is_the_files_fault_unless_it_is_for_the_token(void **state)
{
	assert_true(aws_answer_blames_keys(400, "<Error><Code>ExpiredToken</Code>"));
	assert_true(aws_answer_blames_keys(400, "<Error><Code>TokenRefreshRequired</Code>"));
	assert_true(aws_answer_blames_keys(403, ""));
	assert_false(aws_answer_blames_keys(400, "<Error><Code>EntityTooLarge</Code>"));
	assert_false(aws_answer_blames_keys(400, "Token"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_are_taken_only_from_a_whole_answer),
		cmocka_unit_test(a_400_is_the_files_fault_unless_it_is_for_the_token),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
