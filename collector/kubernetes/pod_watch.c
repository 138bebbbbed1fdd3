#include "collector/kubernetes/pod_watch.h"

#include "collector/base/log.h"
#include "collector/http/json_tree.h"
#include "collector/kubernetes/pod_list.h"
#include "collector/platform/worker.h"

#define LIST_TIMEOUT_S 30L
#define WATCH_TIMEOUT_S 300L
#define FIRST_LISTING_WAIT_NS (3 * NS_PER_S)
#define MAX_RETRY_DELAY_NS (30 * NS_PER_S)
#define STATUS_GONE 410

struct pod_watch {
	const struct api_server *server;
	struct pods *pods;
	void (*changed)(void *context);
	void *context;

	struct worker worker;
	atomic_bool connected, tried;
	char *resource_version; // Where to resume; NULL if a listing is due.
	struct buffer pending; // Received, and not yet parsed.
	struct error *stream_error; // What the server said inside a watch.
};

static void resume_from(struct pod_watch *watch, const char *resource_version)
{
	free(watch->resource_version);
	watch->resource_version = *resource_version ? must_strdup(resource_version) : NULL;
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
	buffer_append(&watch->pending, bytes.data, bytes.size);
	if (watch->pending.failed || watch->pending.size > POD_MAX_JSON_SIZE)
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

static struct error *prepare(struct pod_watch *watch, const char *query, long timeout_s,
			     struct http_client *client)
{
	scoped_buffer struct buffer path = { 0 };
	buffer_puts(&path, "/api/v1/pods?fieldSelector=spec.nodeName%3D");
	url_append_escaped(&path, watch->server->node_name, "");
	buffer_printf(&path, "&%s", query);
	TRY(api_server_prepare(watch->server, buffer_text(&path), &watch->worker.stopping, client));
	libcurl.easy_setopt(client->handle, CURLOPT_TIMEOUT, timeout_s);
	return NULL;
}

static bool receive_list(void *list, struct span bytes)
{
	return pod_list_add(list, bytes);
}

// Version 0 is served from the server's cache, which has an index by node and knows no pages. Any
// other would have etcd read the whole cluster's pods.
static struct error *list_pods(struct pod_watch *watch)
{
	scoped(http_client_deinit) struct http_client client = { 0 };
	TRY(prepare(watch, "resourceVersion=0", LIST_TIMEOUT_S, &client));
	scoped(pod_list_deinit) struct pod_list list = { .pods = watch->pods };
	client.receive = receive_list;
	client.context = &list;
	pods_begin_listing(watch->pods);
	struct error *err = http_client_perform(&client);
	if (err && !list.malformed)
		return err;
	error_free(err);
	TRY(pod_list_finish(&list, &watch->resource_version));
	pods_end_listing(watch->pods);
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
	scoped(http_client_deinit) struct http_client client = { 0 };
	TRY(prepare(watch, buffer_text(&query), WATCH_TIMEOUT_S + LIST_TIMEOUT_S, &client));
	libcurl.easy_setopt(client.handle, CURLOPT_HEADERFUNCTION, note_watch_accepted);
	libcurl.easy_setopt(client.handle, CURLOPT_HEADERDATA, &client);
	client.receive = receive_events;
	client.context = watch;
	buffer_deinit(&watch->pending);
	struct error *err = http_client_perform(&client);
	if (client.status == STATUS_GONE)
		resume_from(watch, "");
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

struct error *pod_watch_start(const struct api_server *server, struct pods *pods,
			      void (*changed)(void *context), void *context, struct pod_watch **out)
{
	struct pod_watch *watch = must_make(struct pod_watch, .server = server, .pods = pods,
					    .changed = changed, .context = context);
	struct error *err = worker_start(&watch->worker, "braid-watch", run, watch);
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
	free(watch->resource_version);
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
	scoped(api_server_deinit) struct api_server server = { 0 };
	struct pod_watch *watch = must_make(struct pod_watch, .server = &server, .pods = pods);
	struct error *err = http_libraries_load();
	if (!err)
		err = api_server_init(&server, &(struct kubernetes_options){ 0 })
			      ?: list_pods(watch);
	log_error_as_warning(error_wrap(err, "listing pods"));
	pod_watch_stop(watch);
	return pods;
}
