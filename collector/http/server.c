#include "collector/http/server.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdatomic.h>

#include "collector/base/lock.h"
#include "collector/base/log.h"
#include "collector/base/memory.h"
#include "collector/base/text.h"
#include "collector/http/request.h"
#include "collector/http/secret.h"

#define MAX_PEM_SIZE (256 * KIB)
#define CONNECTION_MEMORY (32 * KIB) // Bounds the request line and the headers.
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct client {
	int fd;
	_Atomic uint64_t deadline_ns; // For the request that is arriving; 0 while one is answered.
};

struct http_server {
	const struct http_options *options;
	const struct http_route *routes;
	void *context;
	int fd; // Until the daemon has it.
	struct MHD_Daemon *daemon;
	char *certificate, *key;
	atomic_uint active_requests;

	pthread_mutex_t lock;
	struct map clients; // By address.
};

static struct error *resolve(const char *address, struct addrinfo **out)
{
	const char *colon = strrchr(address, ':');
	uint64_t port;
	if (colon) {
		TRY(error_wrap(parse_number(colon + 1, 0, UINT16_MAX, &port), "the port of '%s'",
			       address));
		size_t bracket = address[0] == '[' && colon[-1] == ']';
		scoped_free char *host =
			must(strndup(address + bracket, (size_t)(colon - address) - 2 * bracket));
		struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
		const char *number = strcmp(host, "localhost") == 0 ? "127.0.0.1" : host;
		if (getaddrinfo(number, colon + 1, &hints, out) == 0)
			return NULL;
	}
	return error_usage("'%s' is not an address such as 127.0.0.1:52323 or [::]:52323", address);
}

static void free_address(struct addrinfo **address)
{
	if (*address)
		freeaddrinfo(*address);
}

struct error *http_check_address(const char *address)
{
	scoped(free_address) struct addrinfo *resolved = NULL;
	return resolve(address, &resolved);
}

static bool is_any_ipv6(const struct addrinfo *address)
{
	return address->ai_family == AF_INET6 &&
	       IN6_IS_ADDR_UNSPECIFIED(&((struct sockaddr_in6 *)address->ai_addr)->sin6_addr);
}

// Returns an errno.
static int open_listener(const struct addrinfo *address, int *fd_out)
{
	scoped_fd int fd =
		socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    (is_any_ipv6(address) &&
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) < 0) ||
	    bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return errno;
	*fd_out = take_fd(&fd);
	return 0;
}

// [::] is every address of either family, also on a kernel without IPv6, so that one manifest
// serves any cluster.
static struct error *listen_on(const char *address, int *fd_out)
{
	scoped(free_address) struct addrinfo *resolved = NULL;
	struct error *err = resolve(address, &resolved);
	if (!resolved)
		return err;
	int code = open_listener(resolved, fd_out);
	if (code == EAFNOSUPPORT && is_any_ipv6(resolved)) {
		struct sockaddr_in any = {
			.sin_family = AF_INET,
			.sin_port = ((struct sockaddr_in6 *)resolved->ai_addr)->sin6_port
		};
		code = open_listener(&(struct addrinfo){ .ai_family = AF_INET,
							 .ai_addr = (struct sockaddr *)&any,
							 .ai_addrlen = sizeof(any) },
				     fd_out);
	}
	return code ? error_from_errno(code, "listening on %s", address) : NULL;
}

static struct client *client_of(struct MHD_Connection *connection)
{
	return libmhd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
			  enum MHD_ConnectionNotificationCode code)
{
	struct http_server *server = context;
	SCOPED_LOCK(&server->lock);
	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		free(map_remove(&server->clients, MAP_NUMBER(*slot)));
		return;
	}
	struct client *client = *slot = must_new(struct client);
	client->fd = libmhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			     ->connect_fd;
	client->deadline_ns = clock_now_ns() + server->options->timeout_ns;
	must_put(&server->clients, MAP_NUMBER(client), client);
}

// The library's own time-out starts afresh with every byte, so a trickle would never meet it.
void http_server_tick(struct http_server *server)
{
	SCOPED_LOCK(&server->lock);
	map_for_each_value(const struct client, client, &server->clients) {
		uint64_t deadline_ns = client->deadline_ns;
		if (deadline_ns && deadline_ns < clock_now_ns())
			shutdown(client->fd, SHUT_RDWR);
	}
}

static void check_token(const struct http_server *server, struct http_request *request)
{
	if (!server->options->token_file) {
		http_reply_error(request, MHD_HTTP_FORBIDDEN,
				 error_new("this route is off until http.token_file is set"));
		return;
	}
	scoped_free char *sent = http_request_token(request), *token = NULL;
	if (sent) {
		log_error_as_warning(secret_read(server->options->token_file, &token));
		if (token && secret_equals(token, sent))
			return;
	}
	http_reply_error(request, MHD_HTTP_UNAUTHORIZED,
			 error_new("the bearer token is missing or wrong"));
	http_add_header(request, "WWW-Authenticate", "Bearer");
}

static enum MHD_Result check_parameter(void *context, enum MHD_ValueKind kind, const char *name,
				       const char *value)
{
	struct http_request *request = context;
	if (http_route_takes(request->route, name))
		return MHD_YES;
	http_reply_error(request, MHD_HTTP_BAD_REQUEST,
			 error_new("unknown parameter '%s'; this route takes:%s", name,
				   request->route->parameters ?: " none"));
	return MHD_NO;
}

// Replies to what is refused, before any of its body is read.
static void admit(struct http_server *server, struct http_request *request, const char *method,
		  const char *path)
{
	const struct http_route *route = request->route =
		http_route_find(server->routes, method, path);
	const char *length = libmhd.lookup_connection_value(request->connection, MHD_HEADER_KIND,
							    "Content-Length");
	// The other half of the connections stays free for health checks, metrics and refusals.
	bool busy = ++server->active_requests > server->options->max_connections / 2;
	if (route && route->access != HTTP_OPEN)
		check_token(server, request);
	if (request->response)
		return;
	if (!route) {
		http_reply_error(request, MHD_HTTP_NOT_FOUND, error_new("there is no such route"));
	} else if (strcmp(route->method, method) != 0) {
		http_reply_error(request, MHD_HTTP_METHOD_NOT_ALLOWED,
				 error_new("this route takes %s", route->method));
	} else if (length && strtoull(length, NULL, 10) > HTTP_MAX_BODY_SIZE) {
		http_reply_error(request, MHD_HTTP_CONTENT_TOO_LARGE,
				 error_new("a body may have %zu bytes", HTTP_MAX_BODY_SIZE));
	} else if (busy && route->access != HTTP_OPEN) {
		http_reply_error(request, MHD_HTTP_TOO_MANY_REQUESTS,
				 error_new("too many requests are under way"));
	} else {
		request->argument = path + strlen(route->path);
		libmhd.get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND,
					     check_parameter, request);
	}
}

static enum MHD_Result send_response(struct http_request *request)
{
	client_of(request->connection)->deadline_ns = 0;
	if (request->status == MHD_HTTP_TOO_MANY_REQUESTS)
		http_add_header(request, "Retry-After", "5");
	enum MHD_Result result =
		libmhd.queue_response(request->connection, request->status, request->response);
	libmhd.destroy_response(take_ptr(&request->response));
	return result;
}

// Called after the headers, then for each piece of the body, then once more.
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
				  const char *path, const char *method, const char *version,
				  const char *upload, size_t *upload_size, void **slot)
{
	struct http_server *server = context;
	struct http_request *request = *slot;
	if (!request) {
		request = *slot = must_new(struct http_request);
		request->connection = connection;
		request->timeout_s = (unsigned)max_u64(server->options->timeout_ns / NS_PER_S, 1);
		admit(server, request, method, path);
		return request->response ? send_response(request) : MHD_YES;
	}
	if (*upload_size) {
		if (request->body.size + *upload_size > HTTP_MAX_BODY_SIZE)
			return MHD_NO;
		buffer_append(&request->body, upload, *upload_size);
		*upload_size = 0;
		return MHD_YES;
	}
	client_of(connection)->deadline_ns = 0;
	http_request_hold_timeout(request, true);
	request->route->handle(server->context, request);
	http_request_hold_timeout(request, false);
	return send_response(request);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **slot,
			 enum MHD_RequestTerminationCode code)
{
	struct http_server *server = context;
	struct http_request *request = take_ptr(slot);
	if (!request)
		return;
	client_of(connection)->deadline_ns = clock_now_ns() + server->options->timeout_ns;
	server->active_requests--;
	buffer_deinit(&request->body);
	free(request);
}

static void announce(const struct http_options *options, int fd)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
		getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port,
			    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	log_info(strchr(host, ':') ? "listening on %s://[%s]:%s" : "listening on %s://%s:%s",
		 options->key_file ? "https" : "http", host, port);
	bool loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
	if (!loopback && options->token_file && !options->key_file)
		log_warning("the token and traces cross the network in clear; set http.tls");
}

static struct error *prepare(struct http_server *server)
{
	const struct http_options *options = server->options;
	scoped_free char *token = NULL;
	if (options->token_file)
		TRY(secret_read(options->token_file, &token));
	if (options->key_file) {
		TRY(secret_file_read(options->certificate_file, MAX_PEM_SIZE,
				     &server->certificate));
		TRY(secret_file_read(options->key_file, MAX_PEM_SIZE, &server->key));
	}
	return listen_on(options->address, &server->fd);
}

struct error *http_server_start(struct http_server *server, const struct http_route *routes,
				void *context)
{
	const struct http_options *options = server->options;
	server->routes = routes;
	server->context = context;
	int fd = take_fd(&server->fd);
	struct MHD_OptionItem items[] = {
		{ MHD_OPTION_LISTEN_SOCKET, fd, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, (intptr_t)options->max_connections, NULL },
		// Else one client's idle connections could lock out the liveness probe.
		{ MHD_OPTION_PER_IP_CONNECTION_LIMIT,
		  (intptr_t)(options->max_connections - options->max_connections / 4), NULL },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, server },
		{ server->key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, server->key },
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, server->certificate },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
		{ MHD_OPTION_END, 0, NULL },
	};
	unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
			 MHD_USE_ITC | (server->key ? MHD_USE_TLS : 0);
	server->daemon = libmhd.start_daemon(flags, 0, NULL, NULL, on_request, server,
					     MHD_OPTION_ARRAY, items, MHD_OPTION_END);
	if (!server->daemon && server->key)
		return error_new("%s and %s are not a certificate and its key in PEM",
				 options->certificate_file, options->key_file);
	if (!server->daemon)
		return error_new("the HTTP server did not start");
	announce(options, fd);
	return NULL;
}

struct error *http_server_create(const struct http_options *options, struct http_server **out)
{
	struct http_server *server = must_make(struct http_server, .options = options, .fd = -1);
	struct error *err = prepare(server);
	if (err)
		http_server_stop(server);
	else
		*out = server;
	return err;
}

void http_server_stop(struct http_server *server)
{
	if (!server)
		return;
	if (server->daemon)
		libmhd.stop_daemon(server->daemon);
	close_fd(&server->fd);
	map_deinit_freeing(&server->clients);
	free_all(server->certificate, server->key, server);
}
