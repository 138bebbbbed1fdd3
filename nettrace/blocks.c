#include "nettrace/blocks.h"

#include <xxhash.h>

uint32_t block_checksum(struct span bytes)
{
	return (uint32_t)XXH3_64bits(bytes.data, bytes.size);
}

size_t batch_header_size(const struct batch *batch)
{
	return BLOCK_HEADER_SIZE + BATCH_FIXED_SIZE + (size_t)batch->count * BATCH_ENTRY_SIZE;
}

size_t batch_size(const struct batch *batch)
{
	size_t size = batch_header_size(batch);
	for (uint32_t i = 0; i < batch->count; i++)
		size += BLOCK_HEADER_SIZE + batch->entries[i].size;
	return size;
}

static struct batch_entry read_entry(struct cursor *c)
{
	uint32_t header = cursor_le32(c);
	uint32_t checksum = cursor_le32(c);
	uint32_t events = cursor_le32(c);
	return (struct batch_entry){
		.kind = header >> 24,
		.size = header & BLOCK_MAX_SIZE,
		.checksum = checksum,
		.event_count = events & BLOCK_MAX_SIZE,
		.channel = events >> 24,
	};
}

enum batch_status batch_parse(struct span bytes, struct batch *batch)
{
	struct cursor c = cursor_of(bytes.data, bytes.size);
	uint32_t header = cursor_le32(&c);
	if (c.failed)
		return BATCH_INCOMPLETE;
	uint32_t size = header & BLOCK_MAX_SIZE;
	if (header >> 24 != BLOCK_BATCH || size < BATCH_FIXED_SIZE ||
	    size > BATCH_MAX_HEADER_SIZE - BLOCK_HEADER_SIZE ||
	    (size - BATCH_FIXED_SIZE) % BATCH_ENTRY_SIZE)
		return BATCH_INVALID;
	if (cursor_left(&c) < size)
		return BATCH_INCOMPLETE;

	struct span magic = cursor_span(&c, MAGIC_SIZE);
	batch->segment = cursor_le32(&c);
	batch->first_ticks = cursor_le64(&c);
	batch->last_ticks = cursor_le64(&c);
	batch->count = (size - BATCH_FIXED_SIZE) / BATCH_ENTRY_SIZE;
	for (uint32_t i = 0; i < batch->count; i++)
		batch->entries[i] = read_entry(&c);
	uint32_t checksum = block_checksum((struct span){ bytes.data, c.offset });
	bool valid = span_equals(magic, BATCH_MAGIC) && checksum == cursor_le32(&c) &&
		     batch_size(batch) <= BATCH_MAX_SIZE;
	return valid ? BATCH_VALID : BATCH_INVALID;
}

void batch_append(struct buffer *out, const struct batch *batch)
{
	size_t start = out->size;
	block_append_header(out, BLOCK_BATCH, batch_header_size(batch) - BLOCK_HEADER_SIZE);
	buffer_puts(out, BATCH_MAGIC);
	buffer_le32(out, batch->segment);
	buffer_le64(out, batch->first_ticks);
	buffer_le64(out, batch->last_ticks);
	for (uint32_t i = 0; i < batch->count; i++) {
		const struct batch_entry *entry = &batch->entries[i];
		block_append_header(out, entry->kind, entry->size);
		buffer_le32(out, entry->checksum);
		buffer_le32(out, (uint32_t)entry->channel << 24 | entry->event_count);
	}
	if (!out->failed)
		buffer_le32(out,
			    block_checksum((struct span){ out->data + start, out->size - start }));
}

size_t buffer_begin_sized(struct buffer *out)
{
	buffer_le16(out, 0);
	return out->size;
}

bool buffer_end_sized(struct buffer *out, size_t begin)
{
	size_t size = out->size - begin;
	if (!out->failed) {
		out->data[begin - 2] = (uint8_t)size;
		out->data[begin - 1] = (uint8_t)(size >> 8);
	}
	return size <= UINT16_MAX;
}
