// Any bytes as an age file, armored or not, and as a recipient.
#include <openssl/evp.h>

#include "collector/base/memory.h"
#include "nettrace/wrap/age.h"
#include "tests/fuzz/seeds.h"
#include "tests/unit/made_trace.h"

static struct span identities(void)
{
	static struct buffer keys;
	if (!keys.size) {
		scoped_free char *path = must_format(P_tmpdir "/braid-fuzz-%d", getpid());
		error_free(made_identity_write(path));
		error_free(age_load_identities(path, &keys));
		unlink(path);
	}
	return buffer_span(&keys);
}

void fuzz_make_seeds(void)
{
	scoped_buffer struct buffer sealed = { 0 }, armored = { 0 };
	struct encryptor *encryptor;
	if (encryptor_create((const char *[]){ MADE_RECIPIENT }, 1, &sealed, &encryptor) ||
	    encryptor_add(encryptor, span_of("plain text"), true, &sealed))
		abort();
	encryptor_destroy(encryptor);
	fuzz_seed(sealed.data, sealed.size);
	uint8_t digits[KIB];
	EVP_EncodeBlock(digits, sealed.data, (int)sealed.size);
	buffer_printf(&armored, "-----BEGIN AGE ENCRYPTED FILE-----\n%s\n-----END", (char *)digits);
	fuzz_seed(armored.data, armored.size);
	fuzz_seed(MADE_RECIPIENT, strlen(MADE_RECIPIENT));
}

static struct error *decrypt(struct byte_stream **stream)
{
	struct span start;
	TRY(byte_stream_peek(*stream, &start));
	if (age_armor_recognises(start))
		TRY(age_armor_open(*stream, stream));
	TRY(age_stream_open(*stream, identities(), stream));
	uint8_t plain[KIB];
	for (size_t got = 1; got;)
		TRY(byte_stream_read(*stream, plain, sizeof(plain), &got));
	byte_stream_seek(*stream, byte_stream_size(*stream) / 2);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = { data, size };
	struct byte_stream *stream = NULL;
	struct error *err = byte_stream_of_spans(&bytes, 1, &stream);
	error_free(err ?: decrypt(&stream));
	byte_stream_destroy(stream);
	scoped_free char *text = must_span_dup(bytes);
	error_free(age_parse_recipient(text, &(struct age_key){ 0 }));
	return 0;
}
