#include "nettrace/wrap/age_header.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#define FILE_KEY_SIZE 16
#define KEY_DIGITS 43 // 32 bytes in base64 without padding.
#define STANZA_START "-> X25519 "
#define MAC_START "\n--- "
#define WRAP_LABEL "age-encryption.org/v1/X25519"

// Everything that is secret while a header is made or opened, to be wiped together.
struct secrets {
	uint8_t file_key[FILE_KEY_SIZE];
	struct age_key ephemeral, shared, key;
};

static void wipe(struct secrets *secrets)
{
	explicit_bzero(secrets, sizeof(*secrets));
}

static struct span key_span(const struct age_key *key)
{
	return (struct span){ key->bytes, AGE_KEY_SIZE };
}

static void append_key_line(struct buffer *out, const char *start, const struct age_key *key)
{
	uint8_t digits[KEY_DIGITS + 2];
	EVP_EncodeBlock(digits, key->bytes, AGE_KEY_SIZE);
	buffer_printf(out, "%s%.*s\n", start, KEY_DIGITS, (const char *)digits);
}

static bool parse_key(struct span text, struct age_key *key)
{
	uint8_t digits[KEY_DIGITS + 2] = { [KEY_DIGITS] = '=' }, bytes[AGE_KEY_SIZE + 1];
	if (text.size != KEY_DIGITS)
		return false;
	memcpy(digits, text.data, KEY_DIGITS);
	if (EVP_DecodeBlock(bytes, digits, KEY_DIGITS + 1) != sizeof(bytes))
		return false;
	memcpy(key->bytes, bytes, AGE_KEY_SIZE);
	// The last digit has spare bits, which must be zero.
	EVP_EncodeBlock(digits, key->bytes, AGE_KEY_SIZE);
	return memcmp(digits, text.data, KEY_DIGITS) == 0;
}

static bool derive_wrap_key(struct secrets *secrets, const struct age_key *share,
			    const struct age_key *recipient)
{
	struct age_key salt[] = { *share, *recipient };
	return age_derive(key_span(&secrets->shared),
			  (struct span){ (const uint8_t *)salt, sizeof(salt) }, WRAP_LABEL,
			  &secrets->key);
}

static bool compute_mac(struct secrets *secrets, struct span header, struct age_key *mac)
{
	struct span file_key = { secrets->file_key, FILE_KEY_SIZE };
	return age_derive(file_key, (struct span){ 0 }, "header", &secrets->key) &&
	       HMAC(EVP_sha256(), secrets->key.bytes, AGE_KEY_SIZE, header.data, header.size,
		    mac->bytes, NULL);
}

static bool derive_payload_key(const struct secrets *secrets, const uint8_t *nonce,
			       struct age_key *key)
{
	return age_derive((struct span){ secrets->file_key, FILE_KEY_SIZE },
			  (struct span){ nonce, AGE_NONCE_SIZE }, "payload", key);
}

static struct error *crypto_failure(void)
{
	return error_new("libcrypto failed, or lacks X25519 or ChaCha20-Poly1305");
}

static struct error *append_stanza(struct buffer *out, struct secrets *secrets, const char *text)
{
	struct age_key recipient, share, body;
	TRY(age_parse_recipient(text, &recipient));
	if (RAND_priv_bytes(secrets->ephemeral.bytes, AGE_KEY_SIZE) != 1 ||
	    !age_x25519(&secrets->ephemeral, NULL, &share) ||
	    !age_x25519(&secrets->ephemeral, &recipient, &secrets->shared) ||
	    !derive_wrap_key(secrets, &share, &recipient) ||
	    !age_seal(&secrets->key, 0, false, (struct span){ secrets->file_key, FILE_KEY_SIZE },
		      body.bytes))
		return crypto_failure();
	append_key_line(out, STANZA_START, &share);
	append_key_line(out, "", &body);
	return NULL;
}

struct error *age_header_append(struct buffer *out, const char *const *recipients, size_t count,
				struct age_key *payload_key)
{
	scoped(wipe) struct secrets secrets = { 0 };
	uint8_t nonce[AGE_NONCE_SIZE];
	if (RAND_priv_bytes(secrets.file_key, FILE_KEY_SIZE) != 1 ||
	    RAND_bytes(nonce, sizeof(nonce)) != 1)
		return crypto_failure();
	size_t start = out->size;
	buffer_puts(out, AGE_VERSION_LINE "\n");
	for (size_t i = 0; i < count; i++)
		TRY(append_stanza(out, &secrets, recipients[i]));
	buffer_puts(out, "---");
	if (out->failed)
		return error_no_memory();
	struct age_key mac;
	if (!compute_mac(&secrets, (struct span){ out->data + start, out->size - start }, &mac) ||
	    !derive_payload_key(&secrets, nonce, payload_key))
		return crypto_failure();
	append_key_line(out, " ", &mac);
	buffer_append(out, nonce, sizeof(nonce));
	return out->failed ? error_no_memory() : NULL;
}

static const size_t tail_size = sizeof(MAC_START) - 1 + KEY_DIGITS + 1 + AGE_NONCE_SIZE;

size_t age_header_size(struct span bytes)
{
	const uint8_t *mac = memmem(bytes.data, bytes.size, MAC_START, strlen(MAC_START));
	size_t size = mac ? (size_t)(mac - bytes.data) + tail_size : 0;
	return size <= bytes.size ? size : 0;
}

static struct span next_line(struct cursor *c)
{
	const uint8_t *start = c->data + c->offset, *end = memchr(start, '\n', cursor_left(c));
	struct span line = cursor_span(c, end ? (size_t)(end - start) : cursor_left(c));
	cursor_take(c, 1);
	return line;
}

static bool unwrap(struct secrets *secrets, struct span identities, struct span share_text,
		   struct span body_text)
{
	struct age_key share, body, recipient;
	if (!parse_key(share_text, &share) || !parse_key(body_text, &body))
		return false;
	const struct age_key *keys = (const struct age_key *)identities.data;
	for (size_t i = 0; i < identities.size / sizeof(*keys); i++) {
		if (age_x25519(&keys[i], NULL, &recipient) &&
		    age_x25519(&keys[i], &share, &secrets->shared) &&
		    derive_wrap_key(secrets, &share, &recipient) &&
		    age_open(&secrets->key, 0, false, key_span(&body), secrets->file_key))
			return true;
	}
	return false;
}

static struct error *find_file_key(struct secrets *secrets, struct span stanzas,
				   struct span identities)
{
	struct cursor c = cursor_of(stanzas.data, stanzas.size);
	if (!span_equals(next_line(&c), AGE_VERSION_LINE))
		return error_new("it is encrypted in a version of age other than v1");
	size_t count = 0;
	while (cursor_left(&c)) {
		struct span line = next_line(&c);
		if (!span_starts_with(line, STANZA_START))
			continue;
		struct span share = { line.data + strlen(STANZA_START),
				      line.size - strlen(STANZA_START) };
		count++;
		if (unwrap(secrets, identities, share, next_line(&c)))
			return NULL;
	}
	if (!count)
		return error_new("it is encrypted, but not to an X25519 key; decrypt it with age");
	if (!identities.size)
		return error_new("it is encrypted; name the file of a private key with --identity");
	return error_new("wrong key: it was not encrypted to any key of the identity file");
}

struct error *age_header_open(struct span header, struct span identities,
			      struct age_key *payload_key)
{
	scoped(wipe) struct secrets secrets = { 0 };
	size_t stanzas_size = header.size - tail_size;
	TRY(find_file_key(&secrets, (struct span){ header.data, stanzas_size + 1 }, identities));
	const uint8_t *mac_text = header.data + stanzas_size + strlen(MAC_START);
	struct age_key stated, mac;
	if (!compute_mac(&secrets, (struct span){ header.data, stanzas_size + strlen("\n---") },
			 &mac) ||
	    !derive_payload_key(&secrets, header.data + header.size - AGE_NONCE_SIZE, payload_key))
		return crypto_failure();
	if (!parse_key((struct span){ mac_text, KEY_DIGITS }, &stated) ||
	    mac_text[KEY_DIGITS] != '\n' || CRYPTO_memcmp(&mac, &stated, sizeof(mac)) != 0)
		return error_damaged("at offset 0: the age header fails its check");
	return NULL;
}
