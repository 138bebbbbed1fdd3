// Keeps a table of pods current by listing and watching those of one node. While the API server
// cannot be reached, the table keeps what it knows.
#pragma once

#include "collector/kubernetes/api_server.h"
#include "collector/kubernetes/pods.h"

struct pod_watch;

// Waits a few seconds at most for the first listing. `changed` is called on the watch's thread.
// The server and the table must outlive the watch.
struct error *pod_watch_start(const struct api_server *server, struct pods *pods,
			      void (*changed)(void *context), void *context,
			      struct pod_watch **out);
void pod_watch_stop(struct pod_watch *watch); // Frees it. Accepts NULL.
bool pod_watch_connected(const struct pod_watch *watch);

// For a command that looks once: asks the API server from inside a pod, else reads the kubelet's
// logs. The table is empty on a host that is no node.
struct pods *pods_of_this_node(void);
