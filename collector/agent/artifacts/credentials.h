// The keys that sign uploads: from a file, from the environment, or in exchange for a web identity.
// No address is built in, so none is contacted that the user has not named.
#pragma once

#include <stdatomic.h>

#include "collector/agent/artifacts/aws_answer.h"
#include "collector/agent/artifacts/upload.h"
#include "collector/http/client.h"

// All zeros is one that has no keys yet. For one thread.
struct credentials {
	struct aws_keys keys;
	uint64_t renew_unix_ns; // Of keys for a web identity; else 0.
};

void credentials_deinit(struct credentials *credentials); // Leaves all zeros.

// Whether keys can be had, as far as that shows without a request.
struct error *credentials_check(const struct upload_options *options);
// Makes `keys` fit for use: reads them anew, or renews those that are about to expire.
struct error *credentials_update(struct credentials *credentials,
				 const struct upload_options *options, const char *host,
				 const atomic_bool *cancelled);
// Takes the first profile of the format of ~/.aws/credentials, or lines of NAME=value with none.
void credentials_parse(char *text, struct aws_keys *keys);

// As http_client_perform, with an error that repeats no token.
struct error *aws_perform(struct http_client *client);
