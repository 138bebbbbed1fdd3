#include "collector/http/libraries.h"

#include <dlfcn.h>

#include "nettrace/base/util.h"

struct libcurl libcurl;
struct libmhd libmhd;

struct import {
	const char *name;
	void **pointer;
};

static struct error *load(const char *file, const struct import *imports, size_t count)
{
	void *library = dlopen(file, RTLD_NOW);
	if (!library)
		return error_new("the agent needs %s: %s", file, dlerror());
	for (size_t i = 0; i < count; i++) {
		*imports[i].pointer = dlsym(library, imports[i].name);
		if (!*imports[i].pointer)
			return error_new("%s is too old: it lacks %s", file, imports[i].name);
	}
	return NULL;
}

#define LIBCURL_IMPORT(name) { "curl_" #name, (void **)&libcurl.name },
#define LIBMHD_IMPORT(name) { "MHD_" #name, (void **)&libmhd.name },

// scripts/package-deb and scripts/kubernetes/image-root name the same two libraries.
struct error *http_libraries_load(void)
{
	static const struct import of_curl[] = { LIBCURL_FUNCTIONS(LIBCURL_IMPORT) };
	static const struct import of_mhd[] = { LIBMHD_FUNCTIONS(LIBMHD_IMPORT) };
	TRY(load("libcurl.so.4", of_curl, ARRAY_SIZE(of_curl)));
	if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return error_new("libcurl did not start");
	return load("libmicrohttpd.so.12", of_mhd, ARRAY_SIZE(of_mhd));
}
