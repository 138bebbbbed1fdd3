#include "nettrace/wrap/age_keys.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <strings.h>

#define RECIPIENT_PREFIX "age"
#define IDENTITY_PREFIX "age-secret-key-"
#define BECH32_KEY_DIGITS 52
#define BECH32_CHECK_DIGITS 6
#define NONCE_SIZE 12
#define MAX_IDENTITY_LINES 4096

static uint32_t bech32_step(uint32_t check, unsigned digit)
{
	static const uint32_t generator[] = { 0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd,
					      0x2a1462b3 };
	uint32_t next = (check & 0x1ffffff) << 5 ^ digit;
	for (size_t i = 0; i < ARRAY_SIZE(generator); i++)
		next ^= check >> (25 + i) & 1 ? generator[i] : 0;
	return next;
}

static uint32_t bech32_start(const char *prefix)
{
	uint32_t check = 1;
	for (const char *at = prefix; *at; at++)
		check = bech32_step(check, (unsigned)*at >> 5);
	check = bech32_step(check, 0);
	for (const char *at = prefix; *at; at++)
		check = bech32_step(check, *at & 31);
	return check;
}

static bool parse_bech32_key(const char *text, const char *prefix, struct age_key *key)
{
	static const char alphabet[] = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";
	size_t prefix_size = strlen(prefix);
	if (strlen(text) != prefix_size + 1 + BECH32_KEY_DIGITS + BECH32_CHECK_DIGITS ||
	    strncasecmp(text, prefix, prefix_size) != 0 || text[prefix_size] != '1')
		return false;
	uint32_t check = bech32_start(prefix), bits = 0;
	size_t bit_count = 0, size = 0;
	for (const char *at = text + prefix_size + 1; *at; at++) {
		const char *digit = strchr(alphabet, tolower((unsigned char)*at));
		if (!digit)
			return false;
		check = bech32_step(check, (unsigned)(digit - alphabet));
		bits = bits << 5 | (uint32_t)(digit - alphabet);
		bit_count += 5;
		if (bit_count >= 8 && size < AGE_KEY_SIZE) {
			bit_count -= 8;
			key->bytes[size++] = (uint8_t)(bits >> bit_count);
		}
	}
	return check == 1;
}

struct error *age_parse_recipient(const char *text, struct age_key *key)
{
	struct age_key any = { { 1 } }, shared;
	if (strncasecmp(text, IDENTITY_PREFIX, strlen(IDENTITY_PREFIX)) == 0)
		return error_usage("that is a private key; a recipient is the public one, age1...");
	if (!parse_bech32_key(text, RECIPIENT_PREFIX, key) || !age_x25519(&any, key, &shared))
		return error_usage("'%s' is not an age X25519 public key, as age-keygen prints",
				   text);
	return NULL;
}

void age_forget_keys(struct buffer *keys)
{
	if (keys->data)
		explicit_bzero(keys->data, keys->size);
	buffer_deinit(keys);
}

struct error *age_load_identities(const char *path, struct buffer *keys)
{
	scoped_file FILE *file = fopen(path, "re");
	if (!file)
		return error_from_errno(errno, "opening the identity file %s", path);
	char line[KIB];
	struct age_key key;
	for (int i = 0; i < MAX_IDENTITY_LINES && fgets(line, sizeof(line), file); i++) {
		line[strcspn(line, " \t\r\n")] = 0;
		if (parse_bech32_key(line, IDENTITY_PREFIX, &key))
			buffer_append(keys, &key, sizeof(key));
	}
	explicit_bzero(line, sizeof(line));
	explicit_bzero(&key, sizeof(key));
	if (keys->failed)
		return error_no_memory();
	return keys->size ? NULL
			  : error_new("%s holds no age private key (AGE-SECRET-KEY-1...)", path);
}

bool age_x25519(const struct age_key *secret, const struct age_key *point, struct age_key *result)
{
	static const struct age_key base = { { 9 } };
	EVP_PKEY *own =
		EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret->bytes, AGE_KEY_SIZE);
	EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, (point ?: &base)->bytes,
						     AGE_KEY_SIZE);
	EVP_PKEY_CTX *context = own && peer ? EVP_PKEY_CTX_new(own, NULL) : NULL;
	size_t size = AGE_KEY_SIZE;
	// libcrypto refuses a result of all zeros, as age demands.
	bool done = context && EVP_PKEY_derive_init(context) > 0 &&
		    EVP_PKEY_derive_set_peer(context, peer) > 0 &&
		    EVP_PKEY_derive(context, result->bytes, &size) > 0;
	EVP_PKEY_CTX_free(context);
	EVP_PKEY_free(peer);
	EVP_PKEY_free(own);
	return done;
}

// HKDF-SHA-256 for one block of output is two HMACs.
bool age_derive(struct span secret, struct span salt, const char *label, struct age_key *key)
{
	struct age_key extracted;
	char info[64];
	int info_size = snprintf(info, sizeof(info), "%s\x01", label);
	bool done = HMAC(EVP_sha256(), salt.size ? salt.data : (const uint8_t *)"", (int)salt.size,
			 secret.data, secret.size, extracted.bytes, NULL) &&
		    HMAC(EVP_sha256(), extracted.bytes, AGE_KEY_SIZE, (const uint8_t *)info,
			 (size_t)info_size, key->bytes, NULL);
	explicit_bzero(&extracted, sizeof(extracted));
	return done;
}

static bool run_cipher(const struct age_key *key, uint64_t counter, bool last, bool seal,
		       struct span in, uint8_t *out, uint8_t *tag)
{
	uint8_t nonce[NONCE_SIZE] = { [NONCE_SIZE - 1] = last };
	memcpy(nonce + 3, &(uint64_t){ htobe64(counter) }, sizeof(counter));
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	int size;
	bool done =
		context &&
		EVP_CipherInit_ex(context, EVP_chacha20_poly1305(), NULL, key->bytes, nonce,
				  seal) &&
		(seal || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, AGE_TAG_SIZE, tag)) &&
		EVP_CipherUpdate(context, out, &size, in.data, (int)in.size) &&
		EVP_CipherFinal_ex(context, out + size, &size) &&
		(!seal || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, AGE_TAG_SIZE, tag));
	EVP_CIPHER_CTX_free(context);
	return done;
}

bool age_seal(const struct age_key *key, uint64_t counter, bool last, struct span plain,
	      uint8_t *sealed)
{
	return run_cipher(key, counter, last, true, plain, sealed, sealed + plain.size);
}

bool age_open(const struct age_key *key, uint64_t counter, bool last, struct span sealed,
	      uint8_t *plain)
{
	if (sealed.size < AGE_TAG_SIZE)
		return false;
	sealed.size -= AGE_TAG_SIZE;
	return run_cipher(key, counter, last, false, sealed, plain,
			  (uint8_t *)sealed.data + sealed.size);
}
