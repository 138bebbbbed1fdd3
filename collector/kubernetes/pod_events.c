#include "collector/kubernetes/pod_events.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/kubernetes/event_limit.h"
#include "collector/platform/worker.h"

#define COMPONENT "braid"
#define ELLIPSIS "..."
#define MAX_WAITING 64
#define MAX_AGE_NS (600 * NS_PER_S)
#define MAX_RETRY_DELAY_NS (30 * NS_PER_S)
#define IDLE_NS (3600 * NS_PER_S)
#define TIMEOUT_S 15L
#define MAX_NAME_STEM 200 // A name has at most 253 characters.

enum result {
	RESULT_SENT,
	RESULT_LIMITED,
	RESULT_FAILED,
	RESULT_COUNT
};

struct post {
	char *path, *body;
	uint64_t added_ns;
};

struct pod_events {
	const struct api_server *server;
	struct pods *pods;
	struct worker worker;
	_Atomic uint64_t counts[RESULT_COUNT];
	bool warned; // Since the last success.

	pthread_mutex_t lock;
	struct event_limit limit;
	ARRAY(struct post) waiting; // Oldest first. Only the worker removes any.
};

static void put_message(struct json *json, const char *message)
{
	scoped_buffer struct buffer text = { 0 };
	text_append_printable(&text, span_of(message));
	if (text.size > POD_EVENT_MAX_MESSAGE_SIZE) {
		text.size = POD_EVENT_MAX_MESSAGE_SIZE - strlen(ELLIPSIS);
		while ((text.data[text.size] & 0xc0) == 0x80) // Within a character.
			text.size--;
		buffer_puts(&text, ELLIPSIS);
	}
	json_put_text(json, "message", buffer_text(&text));
}

// Our own name, and not the server's, so that a try whose answer was lost makes no second Event.
static struct short_text choose_name(const char *pod_name)
{
	size_t length = strnlen(pod_name, MAX_NAME_STEM);
	while (length && strchr("-.", pod_name[length - 1]))
		length--;
	return text_format("%.*s.%08x%08x", (int)length, pod_name, arc4random(), arc4random());
}

void pod_event_put_json(struct json *json, const struct pod_event *event, const char *uid,
			const char *node_name)
{
	struct short_text time = text_utc(event->unix_ns);
	json_open(json, NULL, '{');
	json_open(json, "metadata", '{');
	json_put_text(json, "name", choose_name(event->pod->name).text);
	json_close(json, "}");
	json_open(json, "involvedObject", '{');
	json_put_text(json, "apiVersion", "v1");
	json_put_text(json, "kind", "Pod");
	json_put_text(json, "namespace", event->pod->namespace_name);
	json_put_text(json, "name", event->pod->name);
	json_put_text(json, "uid", uid);
	json_close(json, "}");
	json_put_text(json, "type", event->is_warning ? "Warning" : "Normal");
	json_put_text(json, "reason", event->reason);
	put_message(json, event->message);
	json_put_text(json, "firstTimestamp", time.text);
	json_put_text(json, "lastTimestamp", time.text);
	json_put_number(json, "count", 1);
	json_put_text(json, "reportingComponent", COMPONENT);
	json_put_text(json, "reportingInstance", node_name);
	json_open(json, "source", '{');
	json_put_text(json, "component", COMPONENT);
	json_put_text(json, "host", node_name);
	json_close(json, "}}");
}

static void post_deinit(struct post *post)
{
	free_all(post->path, post->body);
}

void pod_events_add(struct pod_events *events, const struct pod_event *event)
{
	scoped_buffer struct buffer path = { 0 };
	buffer_puts(&path, "/api/v1/namespaces/");
	url_append_escaped(&path, event->pod->namespace_name, "");
	buffer_puts(&path, "/events");
	scoped_free char *uid = pods_kubelet_uid(events->pods, event->pod->uid);
	scoped_buffer struct buffer body = { 0 };
	pod_event_put_json(&(struct json){ .out = &body }, event, uid, events->server->node_name);

	SCOPED_LOCK(&events->lock);
	if (events->waiting.count == MAX_WAITING) {
		events->counts[RESULT_FAILED]++;
	} else if (!event_limit_admit(&events->limit, uid, clock_now_ns())) {
		events->counts[RESULT_LIMITED]++;
	} else {
		*array_add(&events->waiting) =
			(struct post){ must_strdup(buffer_text(&path)),
				       must_strdup(buffer_text(&body)), clock_now_ns() };
		worker_wake(&events->worker);
	}
}

// Leaves *status 0 if no answer came.
static struct error *send_post(struct pod_events *events, const struct post *post, long *status)
{
	scoped(http_client_deinit) struct http_client client = { 0 };
	TRY(api_server_prepare(events->server, post->path, &events->worker.stopping, &client));
	http_client_add_header(&client, "Content-Type: application/json");
	libcurl.easy_setopt(client.handle, CURLOPT_POSTFIELDS, post->body);
	libcurl.easy_setopt(client.handle, CURLOPT_TIMEOUT, TIMEOUT_S);
	struct error *err = http_client_perform(&client);
	*status = client.status;
	return err;
}

// False if it is worth another try.
static bool settle(struct pod_events *events, const struct post *post)
{
	if (clock_now_ns() > post->added_ns + MAX_AGE_NS) {
		events->counts[RESULT_FAILED]++;
		return true;
	}
	long status = 0;
	struct error *err = send_post(events, post, &status);
	bool sent = status / 100 == 2 || status == MHD_HTTP_CONFLICT;
	if (err && !sent && !events->warned && !events->worker.stopping)
		log_warning(
			"Kubernetes: leaving an Event on a pod: %s%s", err->message,
			status == MHD_HTTP_FORBIDDEN
				? "; let the agent create events, or set kubernetes.events: false"
				: "");
	error_free(err);
	events->warned = !sent;
	if (!status || status == MHD_HTTP_TOO_MANY_REQUESTS || status / 100 == 5)
		return false;
	events->counts[sent ? RESULT_SENT : RESULT_FAILED]++;
	return true;
}

static bool peek(struct pod_events *events, struct post *oldest)
{
	SCOPED_LOCK(&events->lock);
	if (events->waiting.count)
		*oldest = events->waiting.items[0];
	return events->waiting.count;
}

static bool settle_all(struct pod_events *events)
{
	for (struct post post; !events->worker.stopping && peek(events, &post);) {
		if (!settle(events, &post))
			return false;
		post_deinit(&post);
		SCOPED_LOCK(&events->lock);
		array_remove(&events->waiting, 0, 1);
	}
	return true;
}

static void *run(void *context)
{
	struct pod_events *events = context;
	for (unsigned failures = 0;
	     worker_sleep(&events->worker,
			  failures ? retry_delay_ns(failures, MAX_RETRY_DELAY_NS) : IDLE_NS);)
		failures = settle_all(events) ? 0 : failures + 1;
	return NULL;
}

struct error *pod_events_start(const struct api_server *server, struct pods *pods,
			       struct pod_events **out)
{
	scoped_free struct pod_events *events =
		must_make(struct pod_events, .server = server, .pods = pods);
	TRY(worker_start(&events->worker, "braid-events", run, events));
	*out = take_ptr(&events);
	return NULL;
}

void pod_events_stop(struct pod_events *events)
{
	if (!events)
		return;
	worker_stop(&events->worker);
	array_deinit_each(&events->waiting, post_deinit);
	event_limit_deinit(&events->limit);
	free(events);
}

void pod_events_append_counts(const struct pod_events *events, const char *metric,
			      struct buffer *out)
{
	static const char *const names[RESULT_COUNT] = { "sent", "limited", "failed" };
	for (enum result result = 0; result < RESULT_COUNT; result++)
		buffer_printf(out, "%s{result=\"%s\"} %" PRIu64 "\n", metric, names[result],
			      (uint64_t)events->counts[result]);
}
