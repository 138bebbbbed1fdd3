#include "nettrace/index.h"

#include "nettrace/blocks.h"

#define MAX_ENTRIES 32768
#define STREAM_HEADER_SIZE 20
#define MAX_LAST_BATCH_SIZE MIB

static size_t entry_count(const struct nettrace_index *index)
{
	return index->entries.size / sizeof(struct nettrace_index_entry);
}

static struct nettrace_index_entry *entries_of(const struct nettrace_index *index)
{
	return (struct nettrace_index_entry *)index->entries.data;
}

void nettrace_index_deinit(struct nettrace_index *index)
{
	buffer_deinit(&index->entries);
	*index = (struct nettrace_index){ 0 };
}

void nettrace_index_add(struct nettrace_index *index, uint64_t offset, uint64_t first_ticks)
{
	if (index->segment_count++ % (UINT64_C(1) << index->thinning))
		return;
	if (entry_count(index) == MAX_ENTRIES) {
		for (size_t i = 0; i < MAX_ENTRIES / 2; i++) {
			entries_of(index)[i] = entries_of(index)[2 * i];
			entries_of(index)[i].flags |= entries_of(index)[2 * i + 1].flags;
		}
		index->entries.size /= 2;
		index->thinning++;
	}
	struct nettrace_index_entry entry = { offset, first_ticks, 0 };
	buffer_append(&index->entries, &entry, sizeof(entry));
}

void nettrace_index_flag(struct nettrace_index *index, uint32_t flags)
{
	if (entry_count(index))
		entries_of(index)[entry_count(index) - 1].flags |= flags;
}

const struct nettrace_index_entry *nettrace_index_at(const struct nettrace_index *index, size_t i)
{
	return i < entry_count(index) ? &entries_of(index)[i] : NULL;
}

uint64_t nettrace_index_find(const struct nettrace_index *index, uint64_t ticks)
{
	// A segment may end with events of the very time at which the next begins.
	uint64_t offset = 0;
	for (size_t i = 1; i < entry_count(index) && entries_of(index)[i].first_ticks < ticks; i++)
		offset = entries_of(index)[i].offset;
	return offset;
}

void nettrace_index_append(struct buffer *out, const struct nettrace_index *index,
			   uint64_t batch_offset)
{
	buffer_le32(out, (uint32_t)entry_count(index));
	for (size_t i = 0; i < entry_count(index); i++) {
		buffer_le64(out, entries_of(index)[i].offset);
		buffer_le64(out, entries_of(index)[i].first_ticks);
		buffer_le32(out, entries_of(index)[i].flags);
	}
	buffer_le64(out, batch_offset);
	buffer_puts(out, INDEX_MAGIC);
	out->failed |= index->entries.failed;
}

static bool parse_index(struct span block, struct nettrace_index *index)
{
	struct cursor c = cursor_of(block.data, block.size);
	for (uint32_t left = cursor_le32(&c); left && !c.failed; left--) {
		uint64_t offset = cursor_le64(&c);
		nettrace_index_add(index, offset, cursor_le64(&c));
		nettrace_index_flag(index, cursor_le32(&c));
	}
	return !c.failed && !index->entries.failed;
}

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
			return parse_index(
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
		if (batch.count && batch.entries[0].kind == BLOCK_SEQUENCE_POINT)
			nettrace_index_add(index, offset, batch.first_ticks);
	}
}
