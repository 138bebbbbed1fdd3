#include "nettrace/wrap/zstd.h"

#include <inttypes.h>
#include <zstd.h>
#include <zstd_errors.h>

#define LEVEL 1
#define FRAME_MAGIC "\x28\xb5\x2f\xfd"
#define MAGIC_SIZE 4
#define READ_SIZE (128 * KIB)
#define ZSTD_MAX_WINDOW_LOG 25
// Past its first ZSTD_FREE_SIZE bytes, a file may not expand more than this.
#define ZSTD_MAX_RATIO 10000
#define ZSTD_FREE_SIZE (64 * MIB)

// The seek table is a skippable frame at the end of the file.
#define SEEK_TABLE_FRAME_MAGIC 0x184d2a5eu
#define SEEK_FOOTER_MAGIC 0x8f92eab1u
#define SEEK_FOOTER_SIZE 9
#define SEEK_ENTRY_SIZE ((size_t)8)
#define SEEK_HAS_CHECKSUMS 0x80 // Each entry then has four more bytes.
#define SEEK_TABLE_MAX_FRAMES 262144

struct seek_entry {
	uint64_t packed_size, plain_size;
};

struct compressor {
	ZSTD_CCtx *context;
	struct seek_entry frame; // The sizes so far of the one that is open.
	struct buffer entries;
	bool too_many_frames;
};

struct error *compressor_create(struct compressor **out)
{
	scoped_free struct compressor *compressor = calloc(1, sizeof(*compressor));
	if (!compressor || !(compressor->context = ZSTD_createCCtx()))
		return error_no_memory();
	ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(compressor->context, ZSTD_c_checksumFlag, 1);
	*out = take_ptr(&compressor);
	return NULL;
}

void compressor_destroy(struct compressor *compressor)
{
	if (!compressor)
		return;
	ZSTD_freeCCtx(compressor->context);
	buffer_deinit(&compressor->entries);
	free(compressor);
}

static struct error *compress(struct compressor *compressor, struct span bytes,
			      ZSTD_EndDirective directive, struct buffer *out)
{
	ZSTD_inBuffer input = { bytes.data, bytes.size, 0 };
	compressor->frame.plain_size += bytes.size;
	for (size_t left = 1; input.pos < input.size || (directive != ZSTD_e_continue && left);) {
		size_t room = ZSTD_CStreamOutSize();
		ZSTD_outBuffer output = { buffer_reserve(out, room), room, 0 };
		if (!output.dst)
			return error_no_memory();
		left = ZSTD_compressStream2(compressor->context, &output, &input, directive);
		if (ZSTD_isError(left))
			return error_new("compressing: %s", ZSTD_getErrorName(left));
		out->size += output.pos;
		compressor->frame.packed_size += output.pos;
	}
	return NULL;
}

// A table is of use only if it is whole, so a recording that outgrows it goes without.
static void list_frame(struct compressor *compressor)
{
	struct buffer *entries = &compressor->entries;
	compressor->too_many_frames |= entries->size == SEEK_TABLE_MAX_FRAMES * SEEK_ENTRY_SIZE;
	if (compressor->too_many_frames) {
		buffer_deinit(entries);
	} else {
		buffer_le32(entries, (uint32_t)compressor->frame.packed_size);
		buffer_le32(entries, (uint32_t)compressor->frame.plain_size);
	}
	compressor->frame = (struct seek_entry){ 0 };
}

static void append_seek_table(const struct buffer *entries, struct buffer *out)
{
	buffer_le32(out, SEEK_TABLE_FRAME_MAGIC);
	buffer_le32(out, (uint32_t)(entries->size + SEEK_FOOTER_SIZE));
	buffer_append(out, entries->data, entries->size);
	buffer_le32(out, (uint32_t)(entries->size / SEEK_ENTRY_SIZE));
	buffer_u8(out, 0);
	buffer_le32(out, SEEK_FOOTER_MAGIC);
}

struct error *compressor_add(struct compressor *compressor, struct span bytes,
			     enum compress_until until, struct buffer *out)
{
	static const ZSTD_EndDirective directives[] = { ZSTD_e_continue, ZSTD_e_flush, ZSTD_e_end,
							ZSTD_e_end };
	if (bytes.size || compressor->frame.plain_size) {
		TRY(compress(compressor, bytes, directives[until], out));
		if (until >= COMPRESS_END_FRAME)
			list_frame(compressor);
	}
	if (until == COMPRESS_END_FILE && !compressor->too_many_frames)
		append_seek_table(&compressor->entries, out);
	return out->failed || compressor->entries.failed ? error_no_memory() : NULL;
}

struct zstd_stream {
	struct byte_stream stream;
	ZSTD_DCtx *context;
	uint8_t packed[READ_SIZE];
	ZSTD_inBuffer input;
	uint64_t input_end; // The offset in `lower` that follows `input`.
	uint64_t packed_total, plain_total;
	bool in_frame, searching, ended;
	struct buffer frames; // struct seek_entry
	bool sought_table;
};

static struct zstd_stream *zstd_of(struct byte_stream *stream)
{
	return CONTAINER_OF(stream, struct zstd_stream, stream);
}

bool zstd_recognises(struct span start)
{
	struct cursor c = cursor_of(start.data, start.size);
	uint32_t magic = cursor_le32(&c);
	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static void start_search(struct zstd_stream *zstd)
{
	ZSTD_DCtx_reset(zstd->context, ZSTD_reset_session_only);
	zstd->searching = true;
	zstd->in_frame = false;
}

// Keeps what is unread, and adds to it.
static struct error *refill(struct zstd_stream *zstd)
{
	size_t kept = zstd->input.size - zstd->input.pos, got;
	memmove(zstd->packed, zstd->packed + zstd->input.pos, kept);
	struct error *err =
		byte_stream_read(zstd->stream.lower, zstd->packed + kept, READ_SIZE - kept, &got);
	zstd->input = (ZSTD_inBuffer){ zstd->packed, kept + got, 0 };
	zstd->input_end += got;
	zstd->packed_total += got;
	zstd->ended = !err && !got;
	if (err)
		start_search(zstd);
	return err;
}

static struct error *find_next_frame(struct zstd_stream *zstd)
{
	while (zstd->searching && !zstd->ended) {
		ZSTD_inBuffer *input = &zstd->input;
		const uint8_t *found = memmem(zstd->packed + input->pos, input->size - input->pos,
					      FRAME_MAGIC, MAGIC_SIZE);
		zstd->searching = !found;
		input->pos = found ? (size_t)(found - zstd->packed)
				   : max_u64(input->pos, sub_or_zero(input->size, MAGIC_SIZE - 1));
		if (!found)
			TRY(refill(zstd));
	}
	return NULL;
}

static struct error *decoding_failure(struct zstd_stream *zstd, size_t result)
{
	uint64_t offset = zstd->input_end - (zstd->input.size - zstd->input.pos);
	if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
		return error_no_memory();
	if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge &&
	    !zstd->plain_total)
		return error_new("it was compressed with a window above the limit of %d MiB; "
				 "run zstd -d on it",
				 1 << (ZSTD_MAX_WINDOW_LOG - 20));
	start_search(zstd);
	zstd->input.pos = min_u64(zstd->input.pos + 1, zstd->input.size);
	return error_damaged("near compressed offset %" PRIu64 ": a zstd frame is damaged (%s)",
			     offset, ZSTD_getErrorName(result));
}

// One call decodes at most one block, so that an error costs nothing that came before it.
static struct error *decode(struct zstd_stream *zstd, ZSTD_outBuffer *output, size_t *wanted)
{
	ZSTD_inBuffer part = zstd->input;
	part.size = min_u64(part.size, part.pos + *wanted);
	size_t result = ZSTD_decompressStream(zstd->context, output, &part);
	if (ZSTD_isError(result))
		return decoding_failure(zstd, result);
	if (part.pos != zstd->input.pos || output->pos)
		zstd->in_frame = result != 0;
	zstd->input.pos = part.pos;
	*wanted = result ?: 1;
	return NULL;
}

static struct error *read_zstd(struct byte_stream *stream, uint8_t *bytes, size_t size, size_t *got)
{
	struct zstd_stream *zstd = zstd_of(stream);
	ZSTD_outBuffer output = { bytes, size, 0 };
	*got = 0;
	TRY(find_next_frame(zstd));
	for (size_t wanted = 0; !output.pos && !zstd->ended;) {
		TRY(decode(zstd, &output, &wanted));
		if (!output.pos && zstd->input.pos == zstd->input.size)
			TRY(refill(zstd));
	}
	zstd->plain_total += output.pos;
	if (sub_or_zero(zstd->plain_total, ZSTD_FREE_SIZE) / ZSTD_MAX_RATIO > zstd->packed_total)
		return error_new("it expands more than the limit of %d times, as no trace does",
				 ZSTD_MAX_RATIO);
	*got = output.pos;
	if (*got || !zstd->in_frame)
		return NULL;
	zstd->in_frame = false;
	return error_damaged("at compressed offset %" PRIu64
			     ": the file is cut short within a frame",
			     zstd->input_end);
}

static void load_seek_table(struct zstd_stream *zstd)
{
	scoped_buffer struct buffer bytes = { 0 };
	uint64_t size = byte_stream_size(zstd->stream.lower);
	if (size < SEEK_FOOTER_SIZE ||
	    !byte_stream_read_at(zstd->stream.lower, size - SEEK_FOOTER_SIZE, SEEK_FOOTER_SIZE,
				 &bytes))
		return;
	struct cursor c = cursor_of(bytes.data, bytes.size);
	size_t count = cursor_le32(&c);
	size_t entry_size = SEEK_ENTRY_SIZE + (cursor_u8(&c) & SEEK_HAS_CHECKSUMS ? 4 : 0);
	uint64_t table_size = 2 * sizeof(uint32_t) + count * entry_size + SEEK_FOOTER_SIZE;
	if (cursor_le32(&c) != SEEK_FOOTER_MAGIC || count > SEEK_TABLE_MAX_FRAMES ||
	    table_size > size ||
	    !byte_stream_read_at(zstd->stream.lower, size - table_size, table_size, &bytes))
		return;
	c = cursor_of(bytes.data, bytes.size);
	cursor_le64(&c);
	uint64_t packed_total = 0;
	for (size_t i = 0; i < count; i++) {
		struct cursor fields = cursor_sub(&c, entry_size);
		struct seek_entry entry = { .packed_size = cursor_le32(&fields) };
		entry.plain_size = cursor_le32(&fields);
		packed_total += entry.packed_size;
		buffer_append(&zstd->frames, &entry, sizeof(entry));
	}
	if (packed_total != size - table_size || zstd->frames.failed)
		buffer_deinit(&zstd->frames);
}

// The sizes of all frames that end at or before a plain offset.
static struct seek_entry frames_before(struct zstd_stream *zstd, uint64_t offset)
{
	if (!zstd->sought_table)
		load_seek_table(zstd);
	zstd->sought_table = true;
	const struct seek_entry *frames = (const struct seek_entry *)zstd->frames.data;
	struct seek_entry sum = { 0 };
	for (size_t i = 0; i < zstd->frames.size / sizeof(*frames); i++) {
		if (sum.plain_size + frames[i].plain_size > offset)
			break;
		sum.packed_size += frames[i].packed_size;
		sum.plain_size += frames[i].plain_size;
	}
	return sum;
}

static uint64_t size_of_zstd(struct byte_stream *stream)
{
	return frames_before(zstd_of(stream), UINT64_MAX).plain_size;
}

static bool seek_in_zstd(struct byte_stream *stream, uint64_t offset)
{
	struct zstd_stream *zstd = zstd_of(stream);
	struct seek_entry start = frames_before(zstd, offset);
	if (!zstd->frames.size || !byte_stream_seek(zstd->stream.lower, start.packed_size))
		return false;
	ZSTD_DCtx_reset(zstd->context, ZSTD_reset_session_only);
	zstd->input = (ZSTD_inBuffer){ zstd->packed, 0, 0 };
	zstd->input_end = start.packed_size;
	zstd->in_frame = zstd->searching = zstd->ended = false;
	uint8_t unwanted[16 * KIB];
	for (uint64_t left = offset - start.plain_size; left;) {
		size_t got;
		error_free(read_zstd(stream, unwanted, min_u64(left, sizeof(unwanted)), &got));
		if (!got)
			return false;
		left -= got;
	}
	return true;
}

static void deinit_zstd(struct byte_stream *stream)
{
	struct zstd_stream *zstd = zstd_of(stream);
	ZSTD_freeDCtx(zstd->context);
	buffer_deinit(&zstd->frames);
}

struct error *zstd_stream_open(struct byte_stream *lower, struct byte_stream **out)
{
	static const struct byte_stream_ops ops = { read_zstd, size_of_zstd, seek_in_zstd,
						    deinit_zstd };
	scoped_free struct zstd_stream *zstd = calloc(1, sizeof(*zstd));
	if (!zstd || !(zstd->context = ZSTD_createDCtx()))
		return error_no_memory();
	ZSTD_DCtx_setParameter(zstd->context, ZSTD_d_windowLogMax, ZSTD_MAX_WINDOW_LOG);
	zstd->stream = (struct byte_stream){ .ops = &ops, .lower = lower };
	zstd->input.src = zstd->packed;
	*out = &take_ptr(&zstd)->stream;
	return NULL;
}
