// The payload of an age file: chunks that are sealed one by one, so that any can be read alone.
#include "nettrace/wrap/age.h"

#include <inttypes.h>

#include "nettrace/wrap/age_header.h"

#define SEALED_SIZE (AGE_CHUNK_SIZE + AGE_TAG_SIZE)

struct encryptor {
	struct age_key key;
	uint64_t counter;
	size_t size;
	uint8_t chunk[AGE_CHUNK_SIZE];
};

struct error *encryptor_create(const char *const *recipients, size_t count, struct buffer *out,
			       struct encryptor **encryptor)
{
	scoped_free struct encryptor *created = calloc(1, sizeof(*created));
	if (!created)
		return error_no_memory();
	TRY(age_header_append(out, recipients, count, &created->key));
	*encryptor = take_ptr(&created);
	return NULL;
}

void encryptor_destroy(struct encryptor *encryptor)
{
	if (encryptor)
		explicit_bzero(encryptor, sizeof(*encryptor));
	free(encryptor);
}

static struct error *seal_chunk(struct encryptor *encryptor, bool last, struct buffer *out)
{
	uint8_t *sealed = buffer_reserve(out, SEALED_SIZE);
	if (!sealed)
		return error_no_memory();
	if (!age_seal(&encryptor->key, encryptor->counter++, last,
		      (struct span){ encryptor->chunk, encryptor->size }, sealed))
		return error_new("libcrypto failed to encrypt");
	out->size += encryptor->size + AGE_TAG_SIZE;
	encryptor->size = 0;
	return NULL;
}

struct error *encryptor_add(struct encryptor *encryptor, struct span bytes, bool last,
			    struct buffer *out)
{
	for (struct cursor c = cursor_of(bytes.data, bytes.size); cursor_left(&c);) {
		// A full chunk waits for one more byte, as it may be the last.
		if (encryptor->size == AGE_CHUNK_SIZE)
			TRY(seal_chunk(encryptor, false, out));
		size_t size = min_u64(cursor_left(&c), AGE_CHUNK_SIZE - encryptor->size);
		cursor_copy(&c, encryptor->chunk + encryptor->size, size);
		encryptor->size += size;
	}
	return last ? seal_chunk(encryptor, true, out) : NULL;
}

struct age_stream {
	struct byte_stream stream;
	struct age_key key;
	size_t header_size;
	uint64_t counter; // Of the next chunk.
	bool ended;
	size_t sealed_size; // Already read of the next chunk.
	struct cursor unread;
	uint8_t sealed[SEALED_SIZE], plain[AGE_CHUNK_SIZE];
};

static struct age_stream *age_of(struct byte_stream *stream)
{
	return CONTAINER_OF(stream, struct age_stream, stream);
}

bool age_recognises(struct span start)
{
	return span_starts_with(start, "age-encryption.org/");
}

static struct error *open_next_chunk(struct age_stream *age)
{
	size_t got;
	struct error *err =
		byte_stream_read_fully(age->stream.lower, age->sealed + age->sealed_size,
				       SEALED_SIZE - age->sealed_size, &got);
	age->sealed_size += got;
	TRY(err);
	struct span sealed = { age->sealed, age->sealed_size };
	uint64_t counter = age->counter++, offset = age->header_size + counter * SEALED_SIZE;
	bool full = sealed.size == SEALED_SIZE;
	bool middle = full && age_open(&age->key, counter, false, sealed, age->plain);
	bool last = !middle && age_open(&age->key, counter, true, sealed, age->plain);
	age->sealed_size = 0;
	age->ended = last || !full;
	age->unread = cursor_of(age->plain, middle || last ? sealed.size - AGE_TAG_SIZE : 0);
	if (middle || last)
		return NULL;
	return error_damaged("at encrypted offset %" PRIu64 ": %s", offset,
			     full ? "a chunk of 64 KiB fails its check"
				  : "the file is cut short, or its last chunk is damaged");
}

static struct error *read_age(struct byte_stream *stream, uint8_t *bytes, size_t size, size_t *got)
{
	struct age_stream *age = age_of(stream);
	*got = 0;
	if (!cursor_left(&age->unread) && !age->ended)
		TRY(open_next_chunk(age));
	*got = min_u64(size, cursor_left(&age->unread));
	cursor_copy(&age->unread, bytes, *got);
	return NULL;
}

static uint64_t size_of_age(struct byte_stream *stream)
{
	struct age_stream *age = age_of(stream);
	uint64_t sealed = sub_or_zero(byte_stream_size(age->stream.lower), age->header_size);
	return sealed / SEALED_SIZE * AGE_CHUNK_SIZE +
	       sub_or_zero(sealed % SEALED_SIZE, AGE_TAG_SIZE);
}

static bool seek_in_age(struct byte_stream *stream, uint64_t offset)
{
	struct age_stream *age = age_of(stream);
	uint64_t counter = offset / AGE_CHUNK_SIZE;
	if (!byte_stream_seek(age->stream.lower, age->header_size + counter * SEALED_SIZE))
		return false;
	age->counter = counter;
	age->sealed_size = 0;
	struct error *err = open_next_chunk(age);
	error_free(err);
	cursor_seek(&age->unread, offset % AGE_CHUNK_SIZE);
	return !err && !age->unread.failed;
}

static void deinit_age(struct byte_stream *stream)
{
	explicit_bzero(&age_of(stream)->key, sizeof(struct age_key));
}

// Leaves what it read beyond the header as the start of the first chunk.
static struct error *read_header(struct age_stream *age, struct span identities)
{
	while (!age->header_size) {
		size_t got;
		if (age->sealed_size == AGE_MAX_HEADER_SIZE)
			return error_damaged("at offset 0: the age header does not end within the "
					     "limit of %zu KiB",
					     AGE_MAX_HEADER_SIZE / KIB);
		TRY(byte_stream_read(age->stream.lower, age->sealed + age->sealed_size,
				     AGE_MAX_HEADER_SIZE - age->sealed_size, &got));
		if (!got)
			return error_damaged("at offset %zu: the file is cut short, or damaged, "
					     "within its age header",
					     age->sealed_size);
		age->sealed_size += got;
		age->header_size = age_header_size((struct span){ age->sealed, age->sealed_size });
	}
	TRY(age_header_open((struct span){ age->sealed, age->header_size }, identities, &age->key));
	age->sealed_size -= age->header_size;
	memmove(age->sealed, age->sealed + age->header_size, age->sealed_size);
	return NULL;
}

struct error *age_stream_open(struct byte_stream *lower, struct span identities,
			      struct byte_stream **out)
{
	static const struct byte_stream_ops ops = { read_age, size_of_age, seek_in_age,
						    deinit_age };
	scoped_free struct age_stream *age = calloc(1, sizeof(*age));
	if (!age)
		return error_no_memory();
	age->stream = (struct byte_stream){ .ops = &ops, .lower = lower };
	TRY(read_header(age, identities));
	*out = &take_ptr(&age)->stream;
	return NULL;
}
