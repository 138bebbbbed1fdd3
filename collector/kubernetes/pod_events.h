// Leaves Kubernetes Events on pods, from a thread of its own. Nobody waits for the API server.
#pragma once

#include "collector/kubernetes/api_server.h"
#include "collector/kubernetes/pods.h"

#define POD_EVENT_MAX_MESSAGE_SIZE 1024 // What the API takes.

struct pod_events;

struct pod_event {
	const struct pod *pod;
	const char *reason; // One word, in CamelCase.
	const char *message; // Any bytes; it is escaped, and cut to fit.
	bool is_warning;
	uint64_t unix_ns;
};

// The server and the table must outlive it.
struct error *pod_events_start(const struct api_server *server, struct pods *pods,
			       struct pod_events **out);
void pod_events_stop(struct pod_events *events); // Drops what waits, and frees it. Accepts NULL.

// Any thread. Copies the event, or counts it as over the limit.
void pod_events_add(struct pod_events *events, const struct pod_event *event);
// The samples of a counter of that name, by result.
void pod_events_append_counts(const struct pod_events *events, const char *metric,
			      struct buffer *out);

// The Event object. `uid` is the one under which the pod's Events are looked up.
void pod_event_put_json(struct json *json, const struct pod_event *event, const char *uid,
			const char *node_name);
