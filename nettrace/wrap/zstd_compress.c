#include <zstd.h>

#include "nettrace/wrap/zstd.h"
#include "nettrace/wrap/zstd_seek_table.h"

#define LEVEL 1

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
