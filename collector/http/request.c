#include "collector/http/request.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "collector/base/memory.h"

#define STREAM_BLOCK_SIZE (64 * KIB)

struct query_search {
	const char *name, *value;
};

const char *http_argument(const struct http_request *request)
{
	return request->argument;
}

static enum MHD_Result match_parameter(void *context, enum MHD_ValueKind kind, const char *name,
				       const char *value)
{
	struct query_search *search = context;
	if (strcasecmp(name, search->name) == 0)
		search->value = value ?: "";
	return MHD_YES;
}

const char *http_query(const struct http_request *request, const char *name)
{
	struct query_search search = { name, NULL };
	libmhd.get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, match_parameter,
				     &search);
	return search.value;
}

struct span http_body(const struct http_request *request)
{
	return buffer_span(&request->body);
}

bool http_client_gone(const struct http_request *request)
{
	struct pollfd socket = {
		.fd = libmhd.get_connection_info(request->connection,
						 MHD_CONNECTION_INFO_CONNECTION_FD)
			      ->connect_fd,
		.events = POLLRDHUP,
	};
	return poll(&socket, 1, 0) > 0;
}

static const char *header_of(const struct http_request *request, const char *name)
{
	return libmhd.lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

char *http_request_token(const struct http_request *request)
{
	static const char scheme[] = "Bearer ";
	const char *header = header_of(request, "Authorization");
	if (header && strncasecmp(header, scheme, strlen(scheme)) == 0)
		return must_strdup(header + strlen(scheme));
	char *password = NULL;
	if (header && request->route->access == HTTP_GUARDED_FOR_URLS)
		free(libmhd.basic_auth_get_username_password(request->connection, &password));
	return password;
}

void http_request_hold_timeout(struct http_request *request, bool held)
{
	libmhd.set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT,
				     held ? 0 : request->timeout_s);
}

static void reply(struct http_request *request, unsigned status, const char *type,
		  struct MHD_Response *response)
{
	request->status = status;
	request->response = must(response);
	libmhd.add_response_header(response, "Content-Type", type);
	libmhd.add_response_header(response, "X-Content-Type-Options", "nosniff");
	libmhd.add_response_header(response, "Cache-Control", "no-store");
}

static struct MHD_Response *copy_of(struct span text)
{
	return libmhd.create_response_from_buffer(text.size, (void *)text.data,
						  MHD_RESPMEM_MUST_COPY);
}

void http_reply_text(struct http_request *request, const char *type, struct span text)
{
	reply(request, MHD_HTTP_OK, type, copy_of(text));
}

struct json *http_begin_json(struct http_request *request, char bracket)
{
	request->reply_text.size = 0;
	request->json = (struct json){ .out = &request->reply_text };
	json_open(&request->json, NULL, bracket);
	return &request->json;
}

static void reply_json(struct http_request *request, unsigned status, const char *type)
{
	json_close(&request->json, *buffer_text(&request->reply_text) == '[' ? "]\n" : "}\n");
	reply(request, status, type, copy_of(buffer_span(&request->reply_text)));
	buffer_deinit(&request->reply_text);
}

void http_reply_json(struct http_request *request, unsigned status)
{
	reply_json(request, status, "application/json");
}

void http_reply_error(struct http_request *request, unsigned status, struct error *err)
{
	struct json *json = http_begin_json(request, '{');
	json_put_text(json, "title", libmhd.get_reason_phrase_for(status));
	json_put_number(json, "status", status);
	json_put_text(json, "detail", err->message);
	reply_json(request, status, "application/problem+json");
	error_free(err);
}

void http_reply_plain_error(struct http_request *request, unsigned status, struct error *err)
{
	scoped_free char *line = must_format("%s\n", err->message);
	reply(request, status, "text/plain; charset=utf-8", copy_of(span_of(line)));
	error_free(err);
}

void http_reply_file(struct http_request *request, const char *type, int taken_fd)
{
	struct stat status = { 0 };
	fstat(taken_fd, &status);
	reply(request, MHD_HTTP_OK, type,
	      libmhd.create_response_from_fd64((uint64_t)status.st_size, taken_fd));
}

static ssize_t read_stream(void *context, uint64_t offset, char *bytes, size_t size)
{
	struct http_stream *stream = context;
	http_request_hold_timeout(stream->request, true);
	ssize_t filled = stream->read(stream, offset, bytes, size);
	http_request_hold_timeout(stream->request, false);
	if (filled > 0)
		return filled;
	return filled ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
}

static void close_stream(void *context)
{
	struct http_stream *stream = context;
	stream->close(stream);
}

void http_reply_stream(struct http_request *request, const char *type, struct http_stream *stream)
{
	stream->request = request;
	reply(request, MHD_HTTP_OK, type,
	      libmhd.create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_SIZE, read_stream,
						   stream, close_stream));
}

void http_add_header(struct http_request *request, const char *name, const char *format, ...)
{
	char value[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	libmhd.add_response_header(request->response, name, value);
}

void http_add_location(struct http_request *request, const char *folder, const char *name)
{
	const char *host = header_of(request, "Host");
	bool tls = libmhd.get_connection_info(request->connection, MHD_CONNECTION_INFO_PROTOCOL);
	if (host && http_is_host(host))
		http_add_header(request, "Location", "%s://%s%s%s", tls ? "https" : "http", host,
				folder, name);
	else
		http_add_header(request, "Location", "%s%s", folder, name);
}

bool http_reply_if_failed(struct http_request *request, struct error *taken)
{
	if (!taken)
		return false;
	unsigned status = taken->kind == ERROR_USAGE ? 400 : 500;
	http_reply_error(request, taken->code == ESRCH || taken->code == ENOENT ? 404 : status,
			 taken);
	return true;
}
