#include "collector/http/secret.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "collector/base/memory.h"

#define MAX_TOKEN_SIZE (16 * KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct error *text_file_read(const char *path, size_t max_size, char **text)
{
	scoped_file FILE *file = fopen(path, "re");
	if (!file)
		return error_from_errno(errno, "opening %s", path);
	scoped_free char *bytes = must(malloc(max_size + 1));
	size_t size = fread(bytes, 1, max_size + 1, file);
	if (ferror(file))
		return error_from_errno(errno, "reading %s", path);
	if (size > max_size)
		return error_new("%s is larger than %zu bytes", path, max_size);
	if (memchr(bytes, 0, size))
		return error_new("%s is not UTF-8 text", path);
	while (size && isspace((uint8_t)bytes[size - 1]))
		size--;
	bytes[size] = 0;
	const char *start = bytes;
	if (strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		start += strlen(BYTE_ORDER_MARK);
	start += strspn(start, " \t\r\n");
	if (!*start)
		return error_new("%s is empty", path);
	*text = must_strdup(start);
	return NULL;
}

struct error *secret_read(const char *path, char **token)
{
	scoped_free char *text = NULL;
	TRY(text_file_read(path, MAX_TOKEN_SIZE, &text));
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
