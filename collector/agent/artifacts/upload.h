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
	const char *sts_endpoint; // For a web identity.
	const char *ca_file;
};

struct agent_config;
struct uploader; // Works on a thread of its own. Until it is stopped, any thread may use it.

struct upload_totals {
	uint64_t succeeded, failed;
};

// It is idle until it is configured. The arguments must outlive it.
struct error *uploader_start(const char *host, struct artifacts *artifacts, struct uploader **out);
// Retains the configuration, and never waits. If its `upload` differs from the last, a transfer
// under way is broken off and begun again.
void uploader_configure(struct uploader *uploader, struct agent_config *config);
void uploader_wake(struct uploader *uploader); // There is a new artifact.
struct upload_totals uploader_totals(const struct uploader *uploader);
void uploader_stop(struct uploader *uploader); // Frees it. Accepts NULL.
