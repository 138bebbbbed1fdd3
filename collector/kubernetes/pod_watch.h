// Keeps a table of pods current by listing and watching those of one node. While the API server
// cannot be reached, the table keeps what it knows.
#pragma once

#include "collector/kubernetes/pods.h"
#include "nettrace/base/error.h"

// What is NULL takes the value that a pod has: from $KUBERNETES_SERVICE_HOST, $NODE_NAME and the
// service account's files.
struct kubernetes_options {
	const char *api_server, *node_name, *token_file, *ca_file;
};

struct pod_watch;

bool kubernetes_in_pod(void); // Whether the defaults are all there.
const char *kubernetes_node_name(const struct kubernetes_options *options); // Or NULL.

// Waits a few seconds at most for the first listing. `changed` is called on the watch's thread.
// The table and the options' strings must outlive the watch.
struct error *pod_watch_start(const struct kubernetes_options *options, struct pods *pods,
			      void (*changed)(void *context), void *context,
			      struct pod_watch **out);
void pod_watch_stop(struct pod_watch *watch); // Frees it. Accepts NULL.
bool pod_watch_connected(const struct pod_watch *watch);

// For a command that looks once: asks the API server from inside a pod, else reads the kubelet's
// logs. The table is empty on a host that is no node.
struct pods *pods_of_this_node(void);
