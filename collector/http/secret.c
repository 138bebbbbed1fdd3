#include "collector/http/secret.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "collector/base/memory.h"
#include "collector/base/text_file.h"

#define MAX_TOKEN_SIZE (16 * KIB)

struct error *secret_file_read(const char *path, size_t max_size, char **text)
{
	scoped_buffer struct buffer bytes = { 0 };
	TRY(text_file_read("", path, max_size, &bytes));
	if (strlen(buffer_text(&bytes)) != bytes.size)
		return error_new("%s is not UTF-8 text", path);
	while (bytes.size && isspace(bytes.data[bytes.size - 1]))
		bytes.size--;
	const char *start = buffer_text(&bytes);
	if (!*start)
		return error_new("%s is empty", path);
	*text = must_strdup(start + strspn(start, " \t\r\n"));
	return NULL;
}

struct error *secret_read(const char *path, char **token)
{
	scoped_free char *text = NULL;
	TRY(secret_file_read(path, MAX_TOKEN_SIZE, &text));
	if (text && strpbrk(text, "\r\n"))
		return error_new("%s must hold one token, on one line", path);
	*token = take_ptr(&text);
	return NULL;
}

bool secret_equals(const char *secret, const char *guess)
{
	uint8_t digests[2][SHA256_DIGEST_LENGTH];
	return SHA256((const uint8_t *)secret, strlen(secret), digests[0]) &&
	       SHA256((const uint8_t *)guess, strlen(guess), digests[1]) &&
	       CRYPTO_memcmp(digests[0], digests[1], sizeof(digests[0])) == 0;
}
