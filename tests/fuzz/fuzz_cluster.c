// What the API server, the token service and the object store answer, and the file of keys.
#include "collector/agent/artifacts/credentials.h"
#include "collector/kubernetes/pod_list.h"
#include "tests/fuzz/seeds.h"

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"{\"metadata\": {\"resourceVersion\": \"7\"}, \"items\": [{\"metadata\": {\"uid\": "
		"\"u\", \"name\": \"\\\"]\"}}, {\"status\": {\"containerStatuses\": [{}]}}]}",
		"<Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey>"
		"<SessionToken> "
		"c\n</SessionToken><Expiration>2026-03-01T02:11:09.5+01:00</Expiration>",
		"<Error><Code>ExpiredToken</Code><Message>m</Message></Error>",
		"[default]\naws_access_key_id = "
		"a\r\naws_secret_access_key=\"b\"\naws_session_token c\n",
	};
	fuzz_seed_texts(seeds, ARRAY_SIZE(seeds));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = { data, size };
	scoped(pod_list_deinit) struct pod_list list = { .pods = pods_create() };
	scoped_free char *version = NULL;
	pod_list_add(&list, bytes);
	error_free(pod_list_finish(&list, &version));
	pods_destroy(list.pods);

	scoped_free char *text = must_span_dup(bytes);
	scoped(aws_keys_deinit) struct aws_keys keys = { 0 };
	error_free(aws_answer_keys(text, &keys));
	if (keys.session_token && strpbrk(keys.session_token, "\r\n"))
		abort();
	error_free(aws_answer_error(400, text));
	aws_answer_blames_keys(400, text);
	credentials_parse(text, &keys);
	return 0;
}
