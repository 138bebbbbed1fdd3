#include "nettrace/index_load.h"

#include "nettrace/blocks.h"

#define STREAM_HEADER_SIZE 20
#define MAX_LAST_BATCH_SIZE MIB

static bool parse_last_batch(struct span bytes, struct nettrace_index *index)
{
	struct batch batch;
	if (batch_parse(bytes, &batch) != BATCH_VALID)
		return false;
	struct cursor c = cursor_of(bytes.data, bytes.size);
	cursor_take(&c, batch_header_size(&batch));
	for (uint32_t i = 0; i < batch.count; i++) {
		const struct batch_entry *entry = &batch.entries[i];
		struct span block = cursor_span(&c, BLOCK_HEADER_SIZE + entry->size);
		if (!c.failed && entry->kind == BLOCK_INDEX &&
		    block_checksum(block) == entry->checksum)
			return nettrace_index_parse(
				(struct span){ block.data + BLOCK_HEADER_SIZE, entry->size },
				index);
	}
	return false;
}

bool nettrace_index_load(struct byte_stream *stream, struct nettrace_index *index)
{
	scoped_buffer struct buffer bytes = { 0 };
	uint64_t size = byte_stream_size(stream);
	if (size < INDEX_TAIL_SIZE ||
	    !byte_stream_read_at(stream, size - INDEX_TAIL_SIZE, INDEX_TAIL_SIZE, &bytes))
		return false;
	struct cursor tail = cursor_of(bytes.data, bytes.size);
	uint64_t offset = cursor_le64(&tail);
	if (span_equals(cursor_span(&tail, MAGIC_SIZE), INDEX_MAGIC) && offset < size &&
	    size - offset <= MAX_LAST_BATCH_SIZE &&
	    byte_stream_read_at(stream, offset, size - offset, &bytes) &&
	    parse_last_batch(buffer_span(&bytes), index))
		return true;
	nettrace_index_deinit(index);
	return false;
}

void nettrace_index_rebuild(struct byte_stream *stream, uint64_t until_ticks,
			    struct nettrace_index *index)
{
	scoped_buffer struct buffer bytes = { 0 };
	uint64_t offset = STREAM_HEADER_SIZE;
	// The trace block, and its seal.
	for (int i = 0; i < 2; i++) {
		if (!byte_stream_read_at(stream, offset, BLOCK_HEADER_SIZE, &bytes))
			return;
		struct cursor c = cursor_of(bytes.data, bytes.size);
		offset += BLOCK_HEADER_SIZE + (cursor_le32(&c) & BLOCK_MAX_SIZE);
	}
	for (struct batch batch;; offset += batch_size(&batch)) {
		// The last batch may be shorter than this.
		byte_stream_read_at(stream, offset, BATCH_MAX_HEADER_SIZE, &bytes);
		if (batch_parse(buffer_span(&bytes), &batch) != BATCH_VALID ||
		    batch.first_ticks > until_ticks)
			return;
		if (batch_starts_segment(&batch))
			nettrace_index_add(index, offset, batch.first_ticks);
	}
}
