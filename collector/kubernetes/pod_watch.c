#include "collector/kubernetes/pod_watch.h"

#include "collector/base/log.h"
#include "collector/http/client.h"
#include "collector/http/json_tree.h"
#include "collector/http/secret.h"
#include "collector/platform/worker.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"
#define PAGE_SIZE_PODS 25
#define MAX_MESSAGE_SIZE (16 * MIB)
#define LIST_TIMEOUT_S 30L
#define WATCH_TIMEOUT_S 300L
#define FIRST_LISTING_WAIT_NS (3 * NS_PER_S)
#define MAX_RETRY_DELAY_NS (30 * NS_PER_S)
#define STATUS_GONE 410

struct pod_watch {
	char *pods_url;
	const char *token_file, *ca_file;
	struct pods *pods;
	void (*changed)(void *context);
	void *context;

	struct worker worker;
	atomic_bool connected, tried;
	char *resource_version; // Where to resume; NULL if a listing is due.
	struct buffer pending; // Received, and not yet parsed.
	struct error *stream_error; // What the server said inside a watch.
};

bool kubernetes_in_pod(void)
{
	return getenv("KUBERNETES_SERVICE_HOST") && getenv("NODE_NAME") &&
	       access(SERVICE_ACCOUNT "token", R_OK) == 0;
}

const char *kubernetes_node_name(const struct kubernetes_options *options)
{
	return options->node_name ?: getenv("NODE_NAME");
}

static void resume_from(struct pod_watch *watch, const char *resource_version)
{
	free(watch->resource_version);
	watch->resource_version = *resource_version ? must_strdup(resource_version) : NULL;
}

static bool receive_page(void *context, struct span bytes)
{
	struct pod_watch *watch = context;
	buffer_append(&watch->pending, bytes.data, bytes.size);
	return !watch->pending.failed && watch->pending.size <= MAX_MESSAGE_SIZE;
}

static bool apply_event(struct pod_watch *watch, const json_t *event)
{
	const char *type = json_member_text(event, "type");
	const json_t *object = json_object_get(event, "object");
	if (!*type || strcmp(type, "ERROR") == 0) {
		resume_from(watch, "");
		if (json_integer_value(json_object_get(object, "code")) != STATUS_GONE)
			watch->stream_error =
				error_new("%s", *type ? json_member_text(object, "message")
						      : "a malformed event");
		return false;
	}
	if (strcmp(type, "DELETED") == 0)
		pods_remove(watch->pods, object);
	else if (strcmp(type, "BOOKMARK") != 0)
		pods_put(watch->pods, object);
	resume_from(watch,
		    json_member_text(json_object_get(object, "metadata"), "resourceVersion"));
	watch->changed(watch->context);
	return true;
}

static bool receive_events(void *context, struct span bytes)
{
	struct pod_watch *watch = context;
	if (!receive_page(watch, bytes))
		return false;
	for (const uint8_t *end; watch->pending.size &&
				 (end = memchr(watch->pending.data, '\n', watch->pending.size));) {
		size_t size = (size_t)(end - watch->pending.data) + 1;
		scoped_json json_t *event =
			json_loadb((const char *)watch->pending.data, size, JSON_ALLOW_NUL, NULL);
		buffer_drop_front(&watch->pending, size);
		if (!apply_event(watch, event))
			return false;
	}
	return true;
}

static size_t note_watch_accepted(char *line, size_t one, size_t size, void *context)
{
	const struct http_client *client = context;
	long status = 0;
	libcurl.easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
	((struct pod_watch *)client->context)->connected = status == 200;
	return size;
}

static struct error *request(struct pod_watch *watch, const char *query, bool watching)
{
	// The kubelet replaces the token before it expires, so it is read each time.
	scoped_free char *token = NULL;
	TRY(secret_read(watch->token_file, &token));
	scoped_free char *url = must_format("%s&%s", watch->pods_url, query);
	scoped(http_client_deinit) struct http_client client = { 0 };
	http_client_init(&client, url, watch->ca_file, &watch->worker.stopping);
	http_client_add_header(&client, "Authorization: Bearer %s", token);
	http_client_add_header(&client, "Accept: application/json");
	libcurl.easy_setopt(client.handle, CURLOPT_TIMEOUT,
			    LIST_TIMEOUT_S + (watching ? WATCH_TIMEOUT_S : 0));
	if (watching) {
		libcurl.easy_setopt(client.handle, CURLOPT_HEADERFUNCTION, note_watch_accepted);
		libcurl.easy_setopt(client.handle, CURLOPT_HEADERDATA, &client);
	}
	client.receive = watching ? receive_events : receive_page;
	client.context = watch;
	buffer_deinit(&watch->pending);
	struct error *err = http_client_perform(&client);
	if (client.status == STATUS_GONE)
		resume_from(watch, "");
	return err;
}

static struct error *list_pods(struct pod_watch *watch)
{
	scoped_json json_t *page = NULL;
	const json_t *metadata = NULL;
	pods_begin_listing(watch->pods);
	do {
		scoped_buffer struct buffer query = { 0 };
		buffer_printf(&query, "limit=%d&continue=", PAGE_SIZE_PODS);
		url_append_escaped(&query, json_member_text(metadata, "continue"), "");
		TRY(request(watch, buffer_text(&query), false));
		json_decref(page);
		page = json_loads(buffer_text(&watch->pending), JSON_ALLOW_NUL, NULL);
		metadata = json_object_get(page, "metadata");
		if (!*json_member_text(metadata, "resourceVersion"))
			return error_new("the answer is no list of pods");
		const json_t *items = json_object_get(page, "items");
		for (size_t i = 0; i < json_array_size(items); i++)
			pods_put(watch->pods, json_array_get(items, i));
	} while (*json_member_text(metadata, "continue"));
	pods_end_listing(watch->pods);
	resume_from(watch, json_member_text(metadata, "resourceVersion"));
	return NULL;
}

// Returns when the server ends the watch, which it does after WATCH_TIMEOUT_S.
static struct error *watch_pods(struct pod_watch *watch)
{
	scoped_buffer struct buffer query = { 0 };
	buffer_printf(&query,
		      "watch=true&allowWatchBookmarks=true&timeoutSeconds=%ld&resourceVersion=",
		      WATCH_TIMEOUT_S);
	url_append_escaped(&query, watch->resource_version, "");
	struct error *err = request(watch, buffer_text(&query), true);
	if (watch->resource_version)
		return err;
	error_free(err);
	log_debug("the watch of pods has expired; listing them again");
	return take_ptr(&watch->stream_error);
}

static struct error *follow(struct pod_watch *watch)
{
	if (!watch->resource_version) {
		struct error *err = list_pods(watch);
		watch->tried = true;
		if (err)
			return error_wrap(err, "listing pods");
		watch->changed(watch->context);
	}
	return error_wrap(watch_pods(watch), "watching pods");
}

static void *run(void *context)
{
	struct pod_watch *watch = context;
	unsigned failures = 0;
	do {
		struct error *err = follow(watch);
		failures = err ? (watch->connected ? 1 : failures + 1) : 0;
		if (err)
			watch->connected = false;
		if (failures == 1 && !watch->worker.stopping)
			log_warning(
				"Kubernetes: %s; recording goes on, and new pods get their names "
				"when the API server is back",
				err->message);
		error_free(err);
	} while (worker_sleep(&watch->worker, retry_delay_ns(failures, MAX_RETRY_DELAY_NS)));
	return NULL;
}

static struct error *locate(const struct kubernetes_options *options, struct pod_watch *watch)
{
	const char *node_name = kubernetes_node_name(options);
	const char *host = getenv("KUBERNETES_SERVICE_HOST");
	if (!options->api_server && !host)
		return error_usage("outside a pod, kubernetes.api_server must be set");
	if (!node_name)
		return error_usage("neither kubernetes.node_name nor $NODE_NAME is set");
	scoped_buffer struct buffer url = { 0 };
	if (options->api_server)
		buffer_puts(&url, options->api_server);
	else
		buffer_printf(&url, strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host,
			      getenv("KUBERNETES_SERVICE_PORT") ?: "443");
	url.size -= url.size && url.data[url.size - 1] == '/';
	buffer_puts(&url, "/api/v1/pods?fieldSelector=spec.nodeName%3D");
	url_append_escaped(&url, node_name, "");
	watch->pods_url = must_strdup(buffer_text(&url));
	watch->token_file = options->token_file ?: SERVICE_ACCOUNT "token";
	watch->ca_file = options->ca_file;
	if (!options->ca_file && access(SERVICE_ACCOUNT "ca.crt", R_OK) == 0)
		watch->ca_file = SERVICE_ACCOUNT "ca.crt";
	return NULL;
}

struct error *pod_watch_start(const struct kubernetes_options *options, struct pods *pods,
			      void (*changed)(void *context), void *context, struct pod_watch **out)
{
	struct pod_watch *watch =
		must_make(struct pod_watch, .pods = pods, .changed = changed, .context = context);
	struct error *err =
		locate(options, watch) ?: worker_start(&watch->worker, "braid-watch", run, watch);
	if (err) {
		pod_watch_stop(watch);
		return err;
	}
	uint64_t deadline_ns = clock_now_ns() + FIRST_LISTING_WAIT_NS;
	while (!watch->tried && clock_now_ns() < deadline_ns)
		clock_sleep_ns(5 * NS_PER_MS);
	*out = watch;
	return NULL;
}

void pod_watch_stop(struct pod_watch *watch)
{
	if (!watch)
		return;
	worker_stop(&watch->worker);
	free_all(watch->pods_url, watch->resource_version);
	buffer_deinit(&watch->pending);
	free(watch);
}

bool pod_watch_connected(const struct pod_watch *watch)
{
	return watch->connected;
}

struct pods *pods_of_this_node(void)
{
	struct pods *pods = pods_create();
	if (!kubernetes_in_pod()) {
		pods_read_kubelet_logs(pods, "/var/log");
		return pods;
	}
	struct pod_watch *watch = must_make(struct pod_watch, .pods = pods);
	struct error *err = http_libraries_load();
	if (!err)
		err = locate(&(struct kubernetes_options){ 0 }, watch) ?: list_pods(watch);
	log_error_as_warning(error_wrap(err, "listing pods"));
	pod_watch_stop(watch);
	return pods;
}
