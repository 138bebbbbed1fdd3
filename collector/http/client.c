#include "collector/http/client.h"

#include <ctype.h>
#include <stdarg.h>

#define CONNECT_TIMEOUT_S 10L
#define MAX_REFUSAL_SIZE 600

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
	struct http_client *client = context;
	libcurl.easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &client->status);
	if (client->status / 100 != 2) {
		buffer_append(&client->refusal, bytes,
			      min_u64(size, MAX_REFUSAL_SIZE - client->refusal.size));
		return size;
	}
	struct span body = { (const uint8_t *)bytes, size };
	return !client->receive || client->receive(client->context, body) ? size : 0;
}

static int on_progress(void *cancelled, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	return atomic_load((const atomic_bool *)cancelled);
}

void http_client_init(struct http_client *client, const char *url, const char *ca_file,
		      const atomic_bool *cancelled)
{
	CURL *handle = must(libcurl.easy_init());
	*client = (struct http_client){ .handle = handle };
	libcurl.easy_setopt(handle, CURLOPT_URL, url);
	libcurl.easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
	libcurl.easy_setopt(handle, CURLOPT_USERAGENT, "braid/" BRAID_VERSION);
	libcurl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	libcurl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	libcurl.easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
	libcurl.easy_setopt(handle, CURLOPT_ERRORBUFFER, client->problem);
	libcurl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
	libcurl.easy_setopt(handle, CURLOPT_WRITEDATA, client);
	libcurl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
	libcurl.easy_setopt(handle, CURLOPT_XFERINFODATA, cancelled);
	libcurl.easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
	if (ca_file) {
		libcurl.easy_setopt(handle, CURLOPT_CAINFO, ca_file);
		libcurl.easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
}

void http_client_deinit(struct http_client *client)
{
	libcurl.easy_cleanup(client->handle);
	libcurl.slist_free_all(client->headers);
	buffer_deinit(&client->refusal);
}

void http_client_add_header(struct http_client *client, const char *format, ...)
{
	scoped_free char *header = NULL;
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&header, format, arguments) < 0)
		out_of_memory();
	va_end(arguments);
	client->headers = must(libcurl.slist_append(client->headers, header));
}

struct error *http_client_perform(struct http_client *client)
{
	libcurl.easy_setopt(client->handle, CURLOPT_HTTPHEADER, client->headers);
	CURLcode result = libcurl.easy_perform(client->handle);
	libcurl.easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &client->status);
	if (client->status >= 300)
		return error_new("HTTP status %ld: %s", client->status,
				 buffer_text(&client->refusal));
	if (result == CURLE_PEER_FAILED_VERIFICATION)
		return error_new("the server is not trusted (ca_file can name its authority): %s",
				 client->problem);
	if (result != CURLE_OK)
		return error_new("%s", *client->problem ? client->problem
							: libcurl.easy_strerror(result));
	return NULL;
}

struct error *url_check(const char *url)
{
	if (strpbrk(url, "@?# "))
		return error_usage("the URL may have no credentials, query or spaces");
	if (strncmp(url, "https://", 8) != 0 && strncmp(url, "http://", 7) != 0)
		return error_usage("'%s' must begin with https:// or http://", url);
	return NULL;
}

void url_append_escaped(struct buffer *url, const char *text, const char *kept)
{
	for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
		if (isalnum(*at) || strchr("-._~", *at) || strchr(kept, *at))
			buffer_u8(url, *at);
		else
			buffer_printf(url, "%%%02X", *at);
	}
}
