// Moves artifacts to S3-compatible storage. Whatever is in the output directory is still to be
// uploaded, so a restart loses nothing and needs no state.
#pragma once

#include "collector/agent/artifacts/artifacts.h"

struct upload_options {
	const char *endpoint; // NULL for no uploads.
	const char *bucket, *region;
	const char *prefix; // "{host}" in it stands for the node.
	// In the format of ~/.aws/credentials. Without it: $AWS_ACCESS_KEY_ID and its like.
	const char *credentials_file;
	const char *ca_file;
};

struct uploader; // Works on a thread of its own.

struct upload_totals {
	uint64_t succeeded, failed;
};

// Fails if there are no credentials. The arguments must outlive the uploader.
struct error *uploader_start(const struct upload_options *options, const char *host,
			     struct artifacts *artifacts, struct uploader **out);
// These accept NULL. Until it is stopped, any thread may call the first two.
void uploader_wake(struct uploader *uploader); // There is a new artifact.
struct upload_totals uploader_totals(const struct uploader *uploader);
void uploader_stop(struct uploader *uploader); // Frees it.
