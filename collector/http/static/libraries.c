// Takes the place of ../libraries.c in the static braid of `make dist`. That one runs on any
// distribution, so it must load none of the host's code: it was built for another C library.
#include "collector/http/libraries.h"

#include <nss.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include "nettrace/base/util.h"

#define LIBCURL_ADDRESS(name) .name = curl_##name,
#define LIBMHD_ADDRESS(name) .name = MHD_##name,

struct libcurl libcurl = { LIBCURL_FUNCTIONS(LIBCURL_ADDRESS) };
struct libmhd libmhd = { LIBMHD_FUNCTIONS(LIBMHD_ADDRESS) };

static const char *find_ca_bundle(void)
{
	static const char *const places[] = {
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Ubuntu, Alpine, Arch
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // RHEL, Fedora, Amazon Linux
		"/etc/pki/tls/certs/ca-bundle.crt", // Azure Linux, and older ones of those
		"/etc/ssl/ca-bundle.pem", // SUSE
		"/etc/ssl/cert.pem",
	};
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (access(places[i], R_OK) == 0)
			return places[i];
	return NULL;
}

static CURL *easy_init_trusting_the_host(void)
{
	CURL *handle = curl_easy_init();
	if (handle)
		libcurl.easy_setopt(handle, CURLOPT_CAINFO, find_ca_bundle());
	return handle;
}

// The host's openssl.cnf may name providers and engines. Any command can come to decrypt a trace.
__attribute__((constructor)) static void ignore_openssl_configuration(void)
{
	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

struct error *http_libraries_load(void)
{
	// glibc has these two built in, and would load any other that nsswitch.conf names.
	if (__nss_configure_lookup("hosts", "files dns") != 0)
		return error_new("the resolver of host names did not start");
	libcurl.easy_init = easy_init_trusting_the_host;
	if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return error_new("libcurl did not start");
	return NULL;
}
