// Where the cluster's API server is, and how to be let in.
#pragma once

#include "collector/http/client.h"

// What is NULL takes the value that a pod has: from $KUBERNETES_SERVICE_HOST, $NODE_NAME and the
// service account's files.
struct kubernetes_options {
	const char *api_server, *node_name, *token_file, *ca_file;
};

struct api_server {
	char *url; // Without a slash at its end.
	const char *node_name, *token_file, *ca_file;
};

bool kubernetes_in_pod(void); // Whether the defaults are all there.
const char *kubernetes_node_name(const struct kubernetes_options *options); // Or NULL.

// It borrows the options' strings.
struct error *api_server_init(struct api_server *server, const struct kubernetes_options *options);
void api_server_deinit(struct api_server *server);
// As http_client_init, for a path with its query, and with the token. Any thread.
struct error *api_server_prepare(const struct api_server *server, const char *path,
				 const atomic_bool *cancelled, struct http_client *client);
