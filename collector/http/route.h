// Matches the path and the query of a request, both already decoded, against a table of routes.
#pragma once

#include <stdbool.h>

#define HTTP_MAX_HOST_LENGTH 261 // DNS's longest name, and a port.

struct http_request;

struct http_route {
	const char *method;
	const char *path; // With a closing "/", it matches whatever follows: see http_argument.
	void (*handle)(void *context, struct http_request *request); // Must reply, once.
	const char *parameters; // The names that the query may have, each between spaces.
	enum {
		HTTP_GUARDED, // By the bearer token.
		HTTP_OPEN,
		// The token may also be Basic's password, for a client that takes only a URL.
		HTTP_GUARDED_FOR_URLS,
	} access;
};

// A route for the path, with the right method if there is one; else NULL. `routes` ends with a
// zeroed entry.
const struct http_route *http_route_find(const struct http_route *routes, const char *method,
					 const char *path);
// Whether the query may have that name, in any case. A stray "&" gives an empty one, which it may.
bool http_route_takes(const struct http_route *route, const char *name);
// Whether a Host header is a name or an address, with or without a port, and nothing else.
bool http_is_host(const char *text);
