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

// Stops the clock by which a client is idle, while it is we who take long.
void http_request_hold_timeout(struct http_request *request, bool held);
