// The keys of the age format, and the primitives that it is built of, from libcrypto.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

#define AGE_KEY_SIZE 32
#define AGE_TAG_SIZE 16

struct age_key {
	uint8_t bytes[AGE_KEY_SIZE];
};

// "age1...". Fails with ERROR_USAGE.
struct error *age_parse_recipient(const char *text, struct age_key *key);
// Appends each struct age_key of a file such as age-keygen writes.
struct error *age_load_identities(const char *path, struct buffer *keys);
void age_forget_keys(struct buffer *keys); // Wipes and frees them.

// All are false on failure. A NULL point is the curve's base point.
bool age_x25519(const struct age_key *secret, const struct age_key *point, struct age_key *result);
bool age_derive(struct span secret, struct span salt, const char *label, struct age_key *key);
// ChaCha20-Poly1305 of one chunk, which is AGE_TAG_SIZE longer when sealed.
bool age_seal(const struct age_key *key, uint64_t counter, bool last, struct span plain,
	      uint8_t *sealed);
bool age_open(const struct age_key *key, uint64_t counter, bool last, struct span sealed,
	      uint8_t *plain);
