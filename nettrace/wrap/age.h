// The age v1 format (age-encryption.org/v1), with X25519 recipients.
#pragma once

#include "nettrace/wrap/age_keys.h"
#include "nettrace/wrap/byte_stream.h"

#define AGE_CHUNK_SIZE (64 * KIB)
#define AGE_MAX_RECIPIENTS 256

struct encryptor;

// Appends the header to `out`. Recipients are public keys as text.
struct error *encryptor_create(const char *const *recipients, size_t count, struct buffer *out,
			       struct encryptor **encryptor);
void encryptor_destroy(struct encryptor *encryptor); // Accepts NULL.
// Keeps up to one chunk back, until the last call.
struct error *encryptor_add(struct encryptor *encryptor, struct span bytes, bool last,
			    struct buffer *out);

bool age_recognises(struct span start);
// Reads the header. `identities` holds struct age_key. Takes over `lower`, unless it fails.
struct error *age_stream_open(struct byte_stream *lower, struct span identities,
			      struct byte_stream **out);

// The text form that `age --armor` writes.
bool age_armor_recognises(struct span start);
struct error *age_armor_open(struct byte_stream *lower, struct byte_stream **out);
