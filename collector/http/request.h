// What the server and its replies share.
#pragma once

#include "collector/http/libraries.h"
#include "collector/http/server.h"

struct http_request {
	struct MHD_Connection *connection;
	unsigned timeout_s;
	const struct http_route *route;
	const char *argument;
	struct buffer body;
	unsigned status;
	struct MHD_Response *response;
	struct buffer reply_text;
	struct json json;
};

// The token that the client has sent, or NULL. Free it with free().
char *http_request_token(const struct http_request *request);
// Suspends the client's idle timeout while the delay is ours.
void http_request_hold_timeout(struct http_request *request, bool held);
