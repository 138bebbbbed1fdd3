// The header of an age file: a fresh file key, wrapped for each recipient.
#pragma once

#include "nettrace/wrap/age.h"

#define AGE_VERSION_LINE "age-encryption.org/v1"
#define AGE_NONCE_SIZE 16
#define AGE_MAX_HEADER_SIZE (64 * KIB)

// Appends the header and the nonce that follows it.
struct error *age_header_append(struct buffer *out, const char *const *recipients, size_t count,
				struct age_key *payload_key);
// The size of the header and nonce that `bytes` begin with, or 0 if they are not all there.
size_t age_header_size(struct span bytes);
struct error *age_header_open(struct span header, struct span identities,
			      struct age_key *payload_key);
