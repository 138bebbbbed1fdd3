#include "nettrace/rows.h"

#define UNSORTED_BIT 0x80000000u

bool rows_init(struct rows *rows, struct span block, bool v6)
{
	struct cursor c = cursor_of(block.data, block.size);
	uint16_t header_size = cursor_le16(&c);
	uint16_t flags = cursor_le16(&c);
	if (c.failed || header_size < EVENT_BLOCK_HEADER_SIZE || header_size > block.size)
		return false;
	*rows = (struct rows){
		.at = block.data + header_size,
		.end = block.data + block.size,
		.compressed = flags & EVENT_BLOCK_COMPRESSED,
		.v6 = v6,
	};
	return true;
}

bool rows_next_uncompressed(struct rows *rows)
{
	struct cursor block = cursor_of(rows->at, (size_t)(rows->end - rows->at));
	struct cursor c = cursor_sub(&block, cursor_le32(&block));
	// The specification calls the top bit IsSorted, but runtimes and TraceEvent invert it.
	uint32_t metadata = cursor_le32(&c);
	rows->metadata = metadata & ~UNSORTED_BIT;
	rows->sorted = !(metadata & UNSORTED_BIT);
	rows->sequence = cursor_le32(&c);
	rows->thread = cursor_le64(&c);
	rows->capture_thread = cursor_le64(&c);
	rows->cpu = cursor_le32(&c);
	rows->stack = cursor_le32(&c);
	rows->ticks = cursor_le64(&c);
	if (rows->v6) {
		rows->labels = cursor_le32(&c);
	} else {
		rows->activity = cursor_take(&c, NETTRACE_GUID_SIZE);
		rows->related_activity = cursor_take(&c, NETTRACE_GUID_SIZE);
	}
	rows->payload_size = cursor_le32(&c);
	rows->payload = cursor_take(&c, rows->payload_size);
	if (c.failed)
		return false;
	size_t padding = rows->v6 ? 0 : -block.offset % 4;
	rows->at += min_u64(block.offset + padding, block.size);
	return true;
}
