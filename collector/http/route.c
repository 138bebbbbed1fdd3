#include "collector/http/route.h"

#include "collector/base/memory.h"

const struct http_route *http_route_find(const struct http_route *routes, const char *method,
					 const char *path)
{
	const struct http_route *found = NULL;
	for (const struct http_route *route = routes; route->path; route++) {
		size_t length = strlen(route->path);
		bool is_prefix = route->path[length - 1] == '/';
		if (strncmp(path, route->path, length) != 0 || (!is_prefix && path[length]))
			continue;
		if (!found || strcmp(route->method, method) == 0)
			found = route;
	}
	return found;
}

bool http_route_takes(const struct http_route *route, const char *name)
{
	scoped_free char *word = must_format(" %s ", name);
	return !*name || (!strchr(name, ' ') && strcasestr(route->parameters ?: "", word));
}

bool http_is_host(const char *text)
{
	size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				     "0123456789.-_:[]");
	return length && length <= HTTP_MAX_HOST_LENGTH && !text[length];
}
