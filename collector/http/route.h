// Matches the path and the query of a request, both already decoded, against a table of routes.
#pragma once

#include <stdbool.h>

struct http_request;

struct http_route {
	const char *method;
	const char *path; // With a closing "/", it matches whatever follows: see http_argument.
	void (*handle)(void *context, struct http_request *request); // Must reply, once.
	const char *parameters; // The names that the query may have, each between spaces.
	bool open; // Needs no token.
};

// A route for the path, with the right method if there is one; else NULL. `routes` ends with a
// zeroed entry.
const struct http_route *http_route_find(const struct http_route *routes, const char *method,
					 const char *path);
// Whether the query may have that name, in any case. A stray "&" gives an empty one, which it may.
bool http_route_takes(const struct http_route *route, const char *name);
