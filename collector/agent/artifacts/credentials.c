#include "collector/agent/artifacts/credentials.h"

#include <ctype.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/http/secret.h"

#define MAX_FILE_SIZE (64 * KIB)
#define MAX_ANSWER_SIZE (64 * KIB)
#define STS_TIMEOUT_S 30L
#define RENEW_EARLY_NS (300 * NS_PER_S)
#define MAX_SESSION_NAME 64

struct web_identity {
	const char *endpoint, *role;
	char *token;
};

static void web_identity_deinit(struct web_identity *identity)
{
	free(identity->token);
}

void credentials_deinit(struct credentials *credentials)
{
	aws_keys_deinit(&credentials->keys);
	credentials->renew_unix_ns = 0;
}

// Charts often set a variable to nothing.
static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

static void replace(char **key, const char *value)
{
	free(*key);
	*key = copy_or_null(value);
}

void credentials_parse(char *text, struct aws_keys *keys)
{
	for (char *line; (line = strsep(&text, "\r\n"));) {
		if (*line == '[' && keys->id)
			return;
		char *words;
		const char *name = strtok_r(line, " \t=", &words) ?: "";
		const char *value = strtok_r(words + strspn(words, " \t="), " \t\"'", &words);
		if (strcasecmp(name, "aws_access_key_id") == 0)
			replace(&keys->id, value);
		else if (strcasecmp(name, "aws_secret_access_key") == 0)
			replace(&keys->secret, value);
		else if (strcasecmp(name, "aws_session_token") == 0)
			replace(&keys->session_token, value);
	}
}

static bool has_keys_in_environment(void)
{
	return variable("AWS_ACCESS_KEY_ID") && variable("AWS_SECRET_ACCESS_KEY");
}

static bool uses_web_identity(const struct upload_options *options)
{
	return !options->credentials_file && !has_keys_in_environment() &&
	       variable("AWS_WEB_IDENTITY_TOKEN_FILE");
}

static struct error *read_keys(const char *path, struct aws_keys *keys)
{
	aws_keys_deinit(keys);
	if (path) {
		scoped_free char *text = NULL;
		TRY(secret_file_read(path, MAX_FILE_SIZE, &text));
		credentials_parse(text, keys);
		if (!keys->id || !keys->secret)
			return error_new("%s lacks aws_access_key_id or aws_secret_access_key",
					 path);
		return NULL;
	}
	if (!has_keys_in_environment())
		return error_new("uploads need upload.credentials_file, or $AWS_ACCESS_KEY_ID and "
				 "$AWS_SECRET_ACCESS_KEY, or $AWS_WEB_IDENTITY_TOKEN_FILE and "
				 "$AWS_ROLE_ARN");
	replace(&keys->id, variable("AWS_ACCESS_KEY_ID"));
	replace(&keys->secret, variable("AWS_SECRET_ACCESS_KEY"));
	replace(&keys->session_token, variable("AWS_SESSION_TOKEN"));
	return NULL;
}

// The kubelet replaces the token before it expires, so it is read each time.
static struct error *read_identity(const struct upload_options *options,
				   struct web_identity *identity)
{
	identity->role = variable("AWS_ROLE_ARN");
	if (!identity->role)
		return error_new("$AWS_WEB_IDENTITY_TOKEN_FILE needs $AWS_ROLE_ARN beside it");
	const char *named = variable("AWS_ENDPOINT_URL_STS") ?: variable("AWS_ENDPOINT_URL");
	identity->endpoint = options->sts_endpoint ?: named;
	if (!identity->endpoint)
		return error_new(
			"a web identity needs upload.sts_endpoint or $AWS_ENDPOINT_URL_STS, "
			"the URL of the token service; there is no default");
	TRY(error_wrap(url_check(identity->endpoint), "the URL of the token service"));
	return error_wrap(secret_read(variable("AWS_WEB_IDENTITY_TOKEN_FILE"), &identity->token),
			  "$AWS_WEB_IDENTITY_TOKEN_FILE");
}

struct error *credentials_check(const struct upload_options *options)
{
	scoped(web_identity_deinit) struct web_identity identity = { 0 };
	scoped(aws_keys_deinit) struct aws_keys keys = { 0 };
	return uses_web_identity(options) ? read_identity(options, &identity)
					  : read_keys(options->credentials_file, &keys);
}

// It shows in the store's audit log.
static struct short_text session_name(const char *host)
{
	const char *named = variable("AWS_ROLE_SESSION_NAME");
	if (named)
		return text_format("%s", named);
	struct short_text name = text_format("braid-%s", host);
	name.text[MAX_SESSION_NAME] = 0;
	for (char *at = name.text; *at; at++)
		if (!isalnum((uint8_t)*at) && *at != '.')
			*at = '-';
	return name;
}

struct error *aws_perform(struct http_client *client)
{
	struct error *err = http_client_perform(client);
	return err ? error_first(aws_answer_error(client->status, buffer_text(&client->refusal)),
				 err)
		   : NULL;
}

static bool receive_answer(void *context, struct span bytes)
{
	struct buffer *answer = context;
	buffer_append(answer, bytes.data, bytes.size);
	return answer->size <= MAX_ANSWER_SIZE;
}

static struct error *assume_role(const struct upload_options *options, const char *host,
				 const atomic_bool *cancelled, struct aws_keys *keys)
{
	scoped(web_identity_deinit) struct web_identity identity = { 0 };
	TRY(read_identity(options, &identity));
	scoped_buffer struct buffer form = { 0 };
	buffer_puts(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
	url_append_escaped(&form, identity.role, "");
	buffer_puts(&form, "&RoleSessionName=");
	url_append_escaped(&form, session_name(host).text, "");
	buffer_puts(&form, "&WebIdentityToken=");
	url_append_escaped(&form, identity.token, "");

	scoped_buffer struct buffer answer = { 0 };
	scoped(http_client_deinit) struct http_client client = { 0 };
	http_client_init(&client, identity.endpoint, options->ca_file, cancelled);
	libcurl.easy_setopt(client.handle, CURLOPT_POSTFIELDS, buffer_text(&form));
	libcurl.easy_setopt(client.handle, CURLOPT_TIMEOUT, STS_TIMEOUT_S);
	client.receive = receive_answer;
	client.context = &answer;
	return error_wrap(aws_perform(&client) ?: aws_answer_keys(buffer_text(&answer), keys),
			  "asking %s for the role %s", identity.endpoint, identity.role);
}

struct error *credentials_update(struct credentials *credentials,
				 const struct upload_options *options, const char *host,
				 const atomic_bool *cancelled)
{
	struct aws_keys *keys = &credentials->keys;
	if (!uses_web_identity(options))
		return read_keys(options->credentials_file, keys);
	if (clock_unix_ns() < credentials->renew_unix_ns)
		return NULL;
	struct error *err = assume_role(options, host, cancelled, keys);
	uint64_t now_ns = clock_unix_ns();
	uint64_t left_ns = sub_or_zero(keys->expires_unix_ns, now_ns);
	if (err && !left_ns)
		return err;
	log_error_as_warning(error_wrap(err, "going on with keys that expire in %s",
					text_duration(left_ns).text));
	credentials->renew_unix_ns = now_ns + left_ns - min_u64(left_ns / 2, RENEW_EARLY_NS);
	return NULL;
}
