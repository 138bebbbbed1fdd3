// An HTTP server with a bearer token, TLS, and limits on the size, time and number of requests.
// Each connection has a thread of its own, so a handler may block and a slow client delays nobody.
#pragma once

#include "collector/base/json.h"
#include "collector/http/route.h"
#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

#define HTTP_MAX_BODY_SIZE (64 * KIB)

struct http_options {
	const char *address; // "host:port", with a numeric host; NULL for no server.
	const char *token_file; // NULL turns the guarded routes off.
	const char *certificate_file, *key_file; // For TLS.
	uint64_t max_connections;
	uint64_t timeout_ns; // To send a whole request, and for a download to make progress.
};

struct http_server;

struct error *http_check_address(const char *address);
// Reads the files and takes the address. The options must outlive the server.
struct error *http_server_create(const struct http_options *options, struct http_server **out);
// `routes` ends with a zeroed entry.
struct error *http_server_start(struct http_server *server, const struct http_route *routes,
				void *context);
// Drops clients that are late with their request. Call it about once a second.
void http_server_tick(struct http_server *server);
// Waits for handlers, and frees it. Accepts NULL.
void http_server_stop(struct http_server *server);

const char *http_argument(const struct http_request *request);
const char *http_query(const struct http_request *request, const char *name); // Or NULL.
struct span http_body(const struct http_request *request);
bool http_client_gone(const struct http_request *request);

void http_reply_text(struct http_request *request, const char *type, struct span text);
// Opens the reply's object or array, which http_reply_json closes and sends.
struct json *http_begin_json(struct http_request *request, char bracket);
void http_reply_json(struct http_request *request, unsigned status);
// As RFC 7807 has it. Frees the error.
void http_reply_error(struct http_request *request, unsigned status, struct error *err);
void http_reply_plain_error(struct http_request *request, unsigned status, struct error *err);
// Replies 404 to ESRCH and ENOENT, 400 to ERROR_USAGE, and 500 to the rest. False for NULL.
bool http_reply_if_failed(struct http_request *request, struct error *taken);
void http_reply_file(struct http_request *request, const char *type, int taken_fd);

// A body that is made while it is sent.
struct http_stream {
	// May block. Returns the bytes that it filled, 0 at the end, or -1 to break the download.
	ssize_t (*read)(struct http_stream *stream, uint64_t offset, char *bytes, size_t size);
	void (*close)(struct http_stream *stream);
	struct http_request *request; // Set by the server.
};

void http_reply_stream(struct http_request *request, const char *type, struct http_stream *stream);
// After a reply function.
PRINTF_LIKE(3)
void http_add_header(struct http_request *request, const char *name, const char *format, ...);
// An absolute URL, by the name under which the client asked; without such a name, only the path.
void http_add_location(struct http_request *request, const char *folder, const char *name);
