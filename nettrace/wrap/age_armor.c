#include <openssl/evp.h>

#include "nettrace/wrap/age.h"

#define BEGIN_LINE "-----BEGIN AGE ENCRYPTED FILE---"
#define TEXT_SIZE (16 * KIB)

struct armor_stream {
	struct byte_stream stream;
	EVP_ENCODE_CTX *decoder;
	bool begun, ended;
	struct cursor unread;
	uint8_t text[TEXT_SIZE], decoded[TEXT_SIZE + KIB];
};

bool age_armor_recognises(struct span start)
{
	return span_equals(start, BEGIN_LINE);
}

// The decoder stops by itself at the dashes of the closing line.
static struct error *decode_more(struct armor_stream *armor)
{
	size_t got, skipped = 0;
	TRY(byte_stream_read(armor->stream.lower, armor->text, TEXT_SIZE, &got));
	while (!armor->begun && skipped < got)
		armor->begun = armor->text[skipped++] == '\n';
	if (got && skipped == got)
		return NULL;
	int size = 0, rest = 0;
	int result = got ? EVP_DecodeUpdate(armor->decoder, armor->decoded, &size,
					    armor->text + skipped, (int)(got - skipped))
			 : 0;
	armor->ended = result <= 0;
	if (!result)
		EVP_DecodeFinal(armor->decoder, armor->decoded + size, &rest);
	armor->unread = cursor_of(armor->decoded, (size_t)size + (size_t)rest);
	return NULL;
}

// Damage is not reported here: the chunks that it spoils fail their check.
static struct error *read_armor(struct byte_stream *stream, uint8_t *bytes, size_t size,
				size_t *got)
{
	struct armor_stream *armor = CONTAINER_OF(stream, struct armor_stream, stream);
	*got = 0;
	while (!cursor_left(&armor->unread) && !armor->ended)
		TRY(decode_more(armor));
	*got = min_u64(size, cursor_left(&armor->unread));
	cursor_copy(&armor->unread, bytes, *got);
	return NULL;
}

static void deinit_armor(struct byte_stream *stream)
{
	struct armor_stream *armor = CONTAINER_OF(stream, struct armor_stream, stream);
	EVP_ENCODE_CTX_free(armor->decoder);
}

struct error *age_armor_open(struct byte_stream *lower, struct byte_stream **out)
{
	static const struct byte_stream_ops ops = { .read = read_armor, .deinit = deinit_armor };
	scoped_free struct armor_stream *armor = calloc(1, sizeof(*armor));
	if (!armor || !(armor->decoder = EVP_ENCODE_CTX_new()))
		return error_no_memory();
	EVP_DecodeInit(armor->decoder);
	armor->stream = (struct byte_stream){ .ops = &ops, .lower = lower };
	*out = &take_ptr(&armor)->stream;
	return NULL;
}
