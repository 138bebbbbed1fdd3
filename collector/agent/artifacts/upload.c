#include "collector/agent/artifacts/upload.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "collector/base/log.h"
#include "collector/http/client.h"
#include "collector/http/secret.h"
#include "collector/platform/worker.h"

#define MAX_CREDENTIALS_SIZE (64 * KIB)
#define MAX_RETRY_DELAY_NS (60 * NS_PER_S)
#define IDLE_NS (3600 * NS_PER_S)
#define STALL_TIMEOUT_S 60L
#define HOST_MARK "{host}"

struct uploader {
	const struct upload_options *options;
	const char *host;
	struct artifacts *artifacts;
	struct worker worker;
	_Atomic uint64_t succeeded, failed;
};

struct credentials {
	char *file_text; // What the others point into, unless they are the environment's.
	const char *key_id, *secret, *session_token;
};

static void credentials_deinit(struct credentials *credentials)
{
	free(credentials->file_text);
}

// Takes the first profile, or lines of NAME=value with none.
static void parse_credentials(struct credentials *credentials)
{
	char *rest = credentials->file_text;
	for (char *line; (line = strsep(&rest, "\r\n"));) {
		if (*line == '[' && credentials->key_id)
			return;
		char *words;
		const char *name = strtok_r(line, " \t=", &words) ?: "";
		const char *value = strtok_r(words + strspn(words, " \t="), " \t\"'", &words);
		if (strcasecmp(name, "aws_access_key_id") == 0)
			credentials->key_id = value;
		else if (strcasecmp(name, "aws_secret_access_key") == 0)
			credentials->secret = value;
		else if (strcasecmp(name, "aws_session_token") == 0)
			credentials->session_token = value;
	}
}

static struct error *read_credentials(const char *path, struct credentials *credentials)
{
	if (path) {
		TRY(secret_file_read(path, MAX_CREDENTIALS_SIZE, &credentials->file_text));
		parse_credentials(credentials);
	} else {
		credentials->key_id = getenv("AWS_ACCESS_KEY_ID");
		credentials->secret = getenv("AWS_SECRET_ACCESS_KEY");
		credentials->session_token = getenv("AWS_SESSION_TOKEN");
	}
	if (credentials->key_id && credentials->secret)
		return NULL;
	if (path)
		return error_new("%s lacks aws_access_key_id or aws_secret_access_key", path);
	return error_new("uploads need upload.credentials_file, or $AWS_ACCESS_KEY_ID and "
			 "$AWS_SECRET_ACCESS_KEY");
}

// The signature covers this digest, so the store refuses a body that was changed on its way.
static struct error *hash_file(FILE *file, struct buffer *hex, uint64_t *size)
{
	EVP_MD_CTX *hash = must(EVP_MD_CTX_new());
	bool good = EVP_DigestInit(hash, EVP_sha256());
	uint8_t block[16 * KIB], digest[SHA256_DIGEST_LENGTH];
	while (good && !feof(file)) {
		size_t got = fread(block, 1, sizeof(block), file);
		good = !ferror(file) && EVP_DigestUpdate(hash, block, got);
		*size += got;
	}
	good = good && EVP_DigestFinal(hash, digest, NULL) && fseek(file, 0, SEEK_SET) == 0;
	EVP_MD_CTX_free(hash);
	if (!good)
		return error_from_errno(errno, "reading the file");
	append_hex(hex, (struct span){ digest, sizeof(digest) });
	return NULL;
}

// The nodes of a DaemonSet share one configuration.
static void append_prefix(struct buffer *url, const char *prefix, const char *host)
{
	scoped_buffer struct buffer text = { 0 };
	for (const char *mark; (mark = strstr(prefix, HOST_MARK));
	     prefix = mark + strlen(HOST_MARK))
		buffer_printf(&text, "%.*s%s", (int)(mark - prefix), prefix, host);
	buffer_puts(&text, prefix);
	url_append_escaped(url, buffer_text(&text), "/");
}

static void append_url(struct buffer *url, const struct uploader *uploader, const char *name)
{
	const struct upload_options *options = uploader->options;
	buffer_puts(url, options->endpoint);
	url->size -= url->size && url->data[url->size - 1] == '/';
	if (options->bucket) {
		buffer_u8(url, '/');
		url_append_escaped(url, options->bucket, "");
	}
	buffer_u8(url, '/');
	append_prefix(url, options->prefix ?: "", uploader->host);
	buffer_puts(url, name);
}

// Sets *reached if the store answered, so that a fault of this file need not hold up others.
static struct error *put_file(struct uploader *uploader, const char *name, bool *reached)
{
	const struct upload_options *options = uploader->options;
	scoped(credentials_deinit) struct credentials credentials = { 0 };
	TRY(read_credentials(options->credentials_file, &credentials));
	int fd = -1;
	TRY(artifacts_open_file(uploader->artifacts, name, &fd));
	scoped_file FILE *file = must(fdopen(fd, "r"));
	scoped_buffer struct buffer digest = { 0 };
	uint64_t size = 0;
	TRY(hash_file(file, &digest, &size));

	scoped_buffer struct buffer url = { 0 };
	append_url(&url, uploader, name);
	scoped_free char *scheme = must_format("aws:amz:%s:s3", options->region);
	scoped(http_client_deinit) struct http_client client = { 0 };
	http_client_init(&client, buffer_text(&url), options->ca_file, &uploader->worker.stopping);
	http_client_add_header(&client, "x-amz-content-sha256: %s", buffer_text(&digest));
	if (credentials.session_token && *credentials.session_token)
		http_client_add_header(&client, "x-amz-security-token: %s",
				       credentials.session_token);
	libcurl.easy_setopt(client.handle, CURLOPT_AWS_SIGV4, scheme);
	libcurl.easy_setopt(client.handle, CURLOPT_USERNAME, credentials.key_id);
	libcurl.easy_setopt(client.handle, CURLOPT_PASSWORD, credentials.secret);
	libcurl.easy_setopt(client.handle, CURLOPT_UPLOAD, 1L);
	libcurl.easy_setopt(client.handle, CURLOPT_READDATA, file);
	libcurl.easy_setopt(client.handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
	libcurl.easy_setopt(client.handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
	libcurl.easy_setopt(client.handle, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	struct error *err = http_client_perform(&client);
	*reached = client.status / 100 == 2 || client.status == 400 || client.status == 413;
	return err;
}

// The summary goes last: whoever sees it in the bucket finds its artifact there.
static struct error *move_artifact(struct uploader *uploader, const struct artifact *artifact,
				   bool *reached)
{
	TRY(put_file(uploader, artifact->name, reached));
	if (artifact->summary_size)
		TRY(put_file(uploader, artifact->summary, reached));
	return artifacts_remove(uploader->artifacts, artifact->name);
}

static bool move_all(struct uploader *uploader)
{
	struct artifact_list list = artifacts_list(uploader->artifacts);
	bool all_moved = true, reached = true;
	for (size_t i = 0; i < list.count && reached && !uploader->worker.stopping; i++) {
		reached = false;
		struct error *err = move_artifact(uploader, &list.items[i], &reached);
		if (!err) {
			log_info("uploaded %s", list.items[i].name);
			uploader->succeeded++;
			continue;
		}
		all_moved = false;
		uploader->failed++;
		log_error_as_warning(error_wrap(err, "uploading %s", list.items[i].name));
	}
	array_deinit(&list);
	return all_moved;
}

static void *run(void *context)
{
	struct uploader *uploader = context;
	unsigned failures = 0;
	do
		failures = move_all(uploader) ? 0 : failures + 1;
	while (worker_sleep(&uploader->worker,
			    failures ? retry_delay_ns(failures, MAX_RETRY_DELAY_NS) : IDLE_NS));
	return NULL;
}

struct error *uploader_start(const struct upload_options *options, const char *host,
			     struct artifacts *artifacts, struct uploader **out)
{
	scoped(credentials_deinit) struct credentials credentials = { 0 };
	TRY(read_credentials(options->credentials_file, &credentials));
	scoped_free struct uploader *uploader = must_make(struct uploader, .options = options,
							  .host = host, .artifacts = artifacts);
	TRY(worker_start(&uploader->worker, "braid-upload", run, uploader));
	*out = take_ptr(&uploader);
	return NULL;
}

void uploader_wake(struct uploader *uploader)
{
	if (uploader)
		worker_wake(&uploader->worker);
}

struct upload_totals uploader_totals(const struct uploader *uploader)
{
	return uploader ? (struct upload_totals){ uploader->succeeded, uploader->failed }
			: (struct upload_totals){ 0 };
}

void uploader_stop(struct uploader *uploader)
{
	if (!uploader)
		return;
	worker_stop(&uploader->worker);
	free(uploader);
}
