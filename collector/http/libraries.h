// libcurl and libmicrohttpd, loaded when the agent starts. With all the libraries that they need,
// linking them would be most of every other command's start-up time.
#pragma once

#include <curl/curl.h>
#include <microhttpd.h>

#include "nettrace/base/error.h"

// clang-format off
#define LIBCURL_FUNCTIONS(X) \
	X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_setopt) \
	X(easy_strerror) X(global_cleanup) X(global_init) X(slist_append) X(slist_free_all)
#define LIBMHD_FUNCTIONS(X) \
	X(add_response_header) X(create_response_from_buffer) X(create_response_from_callback) \
	X(create_response_from_fd64) X(destroy_response) X(get_connection_info) \
	X(get_connection_values) X(get_reason_phrase_for) X(lookup_connection_value) \
	X(queue_response) X(set_connection_option) X(start_daemon) X(stop_daemon) \
	X(basic_auth_get_username_password)
// clang-format on

#define LIBCURL_POINTER(name) typeof(curl_##name) *(name);
#define LIBMHD_POINTER(name) typeof(MHD_##name) *(name);

extern struct libcurl {
	LIBCURL_FUNCTIONS(LIBCURL_POINTER)
} libcurl;

extern struct libmhd {
	LIBMHD_FUNCTIONS(LIBMHD_POINTER)
} libmhd;

// Fills in both tables, and starts libcurl. Call it before any thread uses them.
struct error *http_libraries_load(void);
