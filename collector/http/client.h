// What the agent's outgoing requests share: libcurl handles that follow no redirect, give up on a
// dead peer, and end when the agent does.
#pragma once

#include <stdatomic.h>

#include "collector/base/memory.h"
#include "collector/http/libraries.h"
#include "nettrace/base/error.h"

struct http_client {
	CURL *handle; // The caller may set further options.
	struct curl_slist *headers;
	char problem[CURL_ERROR_SIZE];
	struct buffer refusal; // The start of the body of an answer that is not 2xx.
	long status; // 0 if no answer came.

	// Receives the body of a 2xx answer; false ends the request as failed. May be NULL.
	bool (*receive)(void *context, struct span bytes);
	void *context;
};

// `ca_file` may be NULL, for the system's authorities. Requests end soon after *cancelled is set.
void http_client_init(struct http_client *client, const char *url, const char *ca_file,
		      const atomic_bool *cancelled);
void http_client_deinit(struct http_client *client);
PRINTF_LIKE(2) void http_client_add_header(struct http_client *client, const char *format, ...);
// Fails unless the answer is 2xx.
struct error *http_client_perform(struct http_client *client);
// Fails with ERROR_USAGE unless it is a plain http or https URL.
struct error *url_check(const char *url);
// Appends text as part of a URL, escaping all but letters, digits, "-._~" and those of `kept`.
void url_append_escaped(struct buffer *url, const char *text, const char *kept);
