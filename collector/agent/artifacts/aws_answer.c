#include "collector/agent/artifacts/aws_answer.h"

#include <ctype.h>
#include <time.h>

#include "collector/base/text.h"

#define SPACE " \t\r\n"
#define MAX_UNIX_S (UINT64_MAX / NS_PER_S / 2)

void aws_keys_deinit(struct aws_keys *keys)
{
	free_all(keys->id, keys->secret, keys->session_token);
	*keys = (struct aws_keys){ 0 };
}

// The text of the first such element, to be freed; NULL if it is missing, empty or cut.
static char *element_text(const char *answer, const char *name)
{
	const char *start = strstr(answer, text_format("<%s>", name).text);
	if (!start)
		return NULL;
	start = strchr(start, '>') + 1;
	start += strspn(start, SPACE);
	const char *end = strchr(start, '<');
	while (end && end > start && strchr(SPACE, end[-1]))
		end--;
	return end && end > start ? must(strndup(start, (size_t)(end - start))) : NULL;
}

// A key goes into a header. None has a character that XML would escape.
static struct error *read_key(const char *answer, const char *name, char **key)
{
	*key = element_text(answer, name);
	if (!*key)
		return error_new("the answer has no %s", name);
	for (const char *at = *key; *at; at++)
		if (!isgraph((uint8_t)*at) || *at == '&')
			return error_new("the answer's %s has a character that no key has", name);
	return NULL;
}

static struct error *read_expiration(const char *answer, uint64_t *unix_ns)
{
	scoped_free char *text = element_text(answer, "Expiration");
	struct tm parts = { 0 };
	const char *rest = strptime(text ?: "", "%Y-%m-%dT%H:%M:%S", &parts);
	if (rest && *rest == '.')
		rest += 1 + strspn(rest + 1, "0123456789");
	rest = rest ? strptime(rest, "%z", &parts) : NULL;
	long offset_s = parts.tm_gmtoff;
	time_t unix_s = rest && !*rest ? timegm(&parts) - offset_s : 0;
	if (unix_s <= 0)
		return error_new("the answer has no Expiration such as 2026-03-01T02:11:09Z");
	*unix_ns = min_u64((uint64_t)unix_s, MAX_UNIX_S) * NS_PER_S;
	return NULL;
}

struct error *aws_answer_keys(const char *answer, struct aws_keys *keys)
{
	scoped(aws_keys_deinit) struct aws_keys read = { 0 };
	TRY(read_key(answer, "AccessKeyId", &read.id));
	TRY(read_key(answer, "SecretAccessKey", &read.secret));
	TRY(read_key(answer, "SessionToken", &read.session_token));
	TRY(read_expiration(answer, &read.expires_unix_ns));
	aws_keys_deinit(keys);
	*keys = read;
	read = (struct aws_keys){ 0 };
	return NULL;
}

struct error *aws_answer_error(long status, const char *answer)
{
	scoped_free char *code = element_text(answer, "Code");
	scoped_free char *message = element_text(answer, "Message");
	return code ? error_new("HTTP status %ld: %s%s%s", status, code, message ? ": " : "",
				message ?: "")
		    : NULL;
}

bool aws_answer_blames_keys(long status, const char *answer)
{
	scoped_free char *code = element_text(answer, "Code");
	// ExpiredToken, InvalidToken and TokenRefreshRequired come with 400.
	return status == 403 || (status == 400 && code && strstr(code, "Token"));
}
