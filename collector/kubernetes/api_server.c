#include "collector/kubernetes/api_server.h"

#include "collector/http/secret.h"

#define SERVICE_ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"

bool kubernetes_in_pod(void)
{
	return getenv("KUBERNETES_SERVICE_HOST") && getenv("NODE_NAME") &&
	       access(SERVICE_ACCOUNT "token", R_OK) == 0;
}

const char *kubernetes_node_name(const struct kubernetes_options *options)
{
	return options->node_name ?: getenv("NODE_NAME");
}

struct error *api_server_init(struct api_server *server, const struct kubernetes_options *options)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST");
	if (!options->api_server && !host)
		return error_usage("outside a pod, kubernetes.api_server must be set");
	server->node_name = kubernetes_node_name(options);
	if (!server->node_name)
		return error_usage("neither kubernetes.node_name nor $NODE_NAME is set");
	scoped_buffer struct buffer url = { 0 };
	if (options->api_server)
		buffer_puts(&url, options->api_server);
	else
		buffer_printf(&url, strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host,
			      getenv("KUBERNETES_SERVICE_PORT") ?: "443");
	url.size -= url.size && url.data[url.size - 1] == '/';
	server->url = must_strdup(buffer_text(&url));
	server->token_file = options->token_file ?: SERVICE_ACCOUNT "token";
	server->ca_file = options->ca_file;
	if (!options->ca_file && access(SERVICE_ACCOUNT "ca.crt", R_OK) == 0)
		server->ca_file = SERVICE_ACCOUNT "ca.crt";
	return NULL;
}

void api_server_deinit(struct api_server *server)
{
	free(take_ptr(&server->url));
}

struct error *api_server_prepare(const struct api_server *server, const char *path,
				 const atomic_bool *cancelled, struct http_client *client)
{
	// The kubelet replaces the token before it expires, so it is read each time.
	scoped_free char *token = NULL;
	TRY(secret_read(server->token_file, &token));
	scoped_free char *url = must_format("%s%s", server->url, path);
	http_client_init(client, url, server->ca_file, cancelled);
	http_client_add_header(client, "Authorization: Bearer %s", token);
	http_client_add_header(client, "Accept: application/json");
	return NULL;
}
