#include "collector/agent/artifacts/upload.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "collector/agent/artifacts/credentials.h"
#include "collector/agent/config/config.h"
#include "collector/base/log.h"
#include "collector/platform/worker.h"

#define MAX_RETRY_DELAY_NS (60 * NS_PER_S)
#define IDLE_NS (3600 * NS_PER_S)
#define STALL_TIMEOUT_S 60L
#define HOST_MARK "{host}"

struct uploader {
	const char *host;
	struct artifacts *artifacts;
	struct worker worker;
	_Atomic uint64_t succeeded, failed;

	pthread_mutex_t lock;
	struct agent_config *latest; // NULL at first.
	atomic_bool outdated; // The worker is to drop what it does, and take `latest` or stop.

	// The worker's own.
	struct agent_config *config;
	struct credentials credentials;
};

// What a failure says about the files that are still to go.
enum fault {
	FAULT_OF_THE_STORE,
	FAULT_OF_THE_KEYS,
	FAULT_OF_THE_FILE,
};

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
	const struct upload_options *options = &uploader->config->upload;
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

static struct error *put_file(struct uploader *uploader, const char *name, enum fault *fault)
{
	const struct upload_options *options = &uploader->config->upload;
	const struct aws_keys *keys = &uploader->credentials.keys;
	*fault = FAULT_OF_THE_STORE;
	int fd = -1;
	TRY(artifacts_open_file(uploader->artifacts, name, &fd));
	scoped_file FILE *file = must(fdopen(fd, "r"));
	scoped_buffer struct buffer digest = { 0 };
	uint64_t size = 0;
	TRY(hash_file(file, &digest, &size));
	TRY(credentials_update(&uploader->credentials, options, uploader->host,
			       &uploader->outdated));

	scoped_buffer struct buffer url = { 0 };
	append_url(&url, uploader, name);
	scoped_free char *scheme = must_format("aws:amz:%s:s3", options->region);
	scoped(http_client_deinit) struct http_client client = { 0 };
	http_client_init(&client, buffer_text(&url), options->ca_file, &uploader->outdated);
	http_client_add_header(&client, "x-amz-content-sha256: %s", buffer_text(&digest));
	if (keys->session_token)
		http_client_add_header(&client, "x-amz-security-token: %s", keys->session_token);
	libcurl.easy_setopt(client.handle, CURLOPT_AWS_SIGV4, scheme);
	libcurl.easy_setopt(client.handle, CURLOPT_USERNAME, keys->id);
	libcurl.easy_setopt(client.handle, CURLOPT_PASSWORD, keys->secret);
	libcurl.easy_setopt(client.handle, CURLOPT_UPLOAD, 1L);
	libcurl.easy_setopt(client.handle, CURLOPT_READDATA, file);
	libcurl.easy_setopt(client.handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
	libcurl.easy_setopt(client.handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
	libcurl.easy_setopt(client.handle, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	struct error *err = aws_perform(&client);
	if (aws_answer_blames_keys(client.status, buffer_text(&client.refusal)))
		*fault = FAULT_OF_THE_KEYS;
	else if (client.status / 100 == 2 || client.status == 400 || client.status == 413)
		*fault = FAULT_OF_THE_FILE;
	return err;
}

// Keys for a web identity may be revoked, or expire sooner than our clock says.
static struct error *put_with_good_keys(struct uploader *uploader, const char *name,
					enum fault *fault)
{
	bool has_kept_keys = clock_unix_ns() < uploader->credentials.renew_unix_ns;
	struct error *err = put_file(uploader, name, fault);
	if (!err || *fault != FAULT_OF_THE_KEYS || !has_kept_keys)
		return err;
	log_debug("uploading %s: %s; asking for new keys", name, err->message);
	error_free(err);
	credentials_deinit(&uploader->credentials);
	return put_file(uploader, name, fault);
}

// The summary goes last: whoever sees it in the bucket finds its artifact there.
static struct error *move_artifact(struct uploader *uploader, const struct artifact *artifact,
				   enum fault *fault)
{
	TRY(put_with_good_keys(uploader, artifact->name, fault));
	if (artifact->summary_size)
		TRY(put_with_good_keys(uploader, artifact->summary, fault));
	return artifacts_remove(uploader->artifacts, artifact->name);
}

static bool move_all(struct uploader *uploader)
{
	struct artifact_list list = artifacts_list(uploader->artifacts);
	bool all_moved = true;
	enum fault fault = FAULT_OF_THE_FILE;
	for (size_t i = 0; i < list.count && fault == FAULT_OF_THE_FILE && !uploader->outdated;
	     i++) {
		struct error *err = move_artifact(uploader, &list.items[i], &fault);
		if (!err) {
			log_info("uploaded %s", list.items[i].name);
			uploader->succeeded++;
		} else if (uploader->outdated) {
			error_free(err);
		} else {
			all_moved = false;
			uploader->failed++;
			log_error_as_warning(error_wrap(err, "uploading %s", list.items[i].name));
		}
	}
	array_deinit(&list);
	return all_moved;
}

// False if there is nowhere to upload to.
static bool take_latest(struct uploader *uploader)
{
	SCOPED_LOCK(&uploader->lock);
	if (uploader->config != uploader->latest) {
		config_release(uploader->config);
		uploader->config = config_retain(uploader->latest);
		credentials_deinit(&uploader->credentials);
	}
	uploader->outdated = uploader->worker.stopping;
	return uploader->config && uploader->config->upload.endpoint;
}

static void *run(void *context)
{
	struct uploader *uploader = context;
	for (unsigned failures = 0;
	     worker_sleep(&uploader->worker,
			  failures ? retry_delay_ns(failures, MAX_RETRY_DELAY_NS) : IDLE_NS);)
		failures = !take_latest(uploader) || move_all(uploader) ? 0 : failures + 1;
	return NULL;
}

struct error *uploader_start(const char *host, struct artifacts *artifacts, struct uploader **out)
{
	scoped_free struct uploader *uploader =
		must_make(struct uploader, .host = host, .artifacts = artifacts);
	TRY(worker_start(&uploader->worker, "braid-upload", run, uploader));
	*out = take_ptr(&uploader);
	return NULL;
}

void uploader_configure(struct uploader *uploader, struct agent_config *config)
{
	SCOPED_LOCK(&uploader->lock);
	if (uploader->latest && json_equal(json_object_get(uploader->latest->as_written, "upload"),
					   json_object_get(config->as_written, "upload")))
		return;
	config_release(uploader->latest);
	uploader->latest = config_retain(config);
	uploader->outdated = true;
	worker_wake(&uploader->worker);
}

void uploader_wake(struct uploader *uploader)
{
	worker_wake(&uploader->worker);
}

struct upload_totals uploader_totals(const struct uploader *uploader)
{
	return (struct upload_totals){ uploader->succeeded, uploader->failed };
}

void uploader_stop(struct uploader *uploader)
{
	if (!uploader)
		return;
	pthread_mutex_lock(&uploader->lock);
	uploader->outdated = uploader->worker.stopping = true;
	pthread_mutex_unlock(&uploader->lock);
	worker_stop(&uploader->worker);
	credentials_deinit(&uploader->credentials);
	config_release(uploader->config);
	config_release(uploader->latest);
	free(uploader);
}
