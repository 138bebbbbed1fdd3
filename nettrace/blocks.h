// The constants of the container, and the blocks that we add to it. docs/format.md has both.
#pragma once

#include "nettrace/base/buffer.h"

#define NETTRACE_MAGIC "Nettrace"
#define MAGIC_SIZE 8
#define BLOCK_HEADER_SIZE 4
#define BLOCK_MAX_SIZE 0xffffffu

enum block_kind {
	BLOCK_END = 0,
	BLOCK_TRACE = 1,
	BLOCK_EVENTS = 2,
	BLOCK_METADATA = 3,
	BLOCK_SEQUENCE_POINT = 4,
	BLOCK_STACKS = 5,
	BLOCK_THREADS = 6,
	BLOCK_REMOVE_THREADS = 7,
	BLOCK_LABELS = 8,
	// Ours. They stay below 128, as TraceEvent reads the kind as a signed byte.
	BLOCK_SEAL = 0x70,
	BLOCK_BATCH = 0x71,
	BLOCK_INDEX = 0x72,
};

#define EVENT_BLOCK_HEADER_SIZE 20
#define EVENT_BLOCK_COMPRESSED 1

// The first byte of a compressed event header.
enum row_flag {
	ROW_METADATA = 1 << 0,
	ROW_CAPTURE = 1 << 1, // The sequence number, the capturing thread and the CPU.
	ROW_THREAD = 1 << 2,
	ROW_STACK = 1 << 3,
	ROW_LABELS = 1 << 4, // Before version 6, the activity id.
	ROW_RELATED_ACTIVITY = 1 << 5,
	ROW_SORTED = 1 << 6,
	ROW_PAYLOAD_SIZE = 1 << 7,
};

enum sequence_point_flag {
	FLUSH_THREADS = 1 << 0,
	FLUSH_METADATA = 1 << 1,
};

enum thread_info_kind {
	THREAD_INFO_NAME = 1,
	THREAD_INFO_PID = 2,
	THREAD_INFO_TID = 3,
	THREAD_INFO_PAIR = 4,
};

// A trace with this key in its header is made of batches.
#define LAYOUT_KEY "braid.layout"
#define LAYOUT_VERSION "1"

#define BATCH_MAGIC "BraidBat"
#define BATCH_MAX_BLOCKS 16
#define BATCH_MAX_SIZE (16 * MIB)
#define BATCH_FIXED_SIZE 32
#define BATCH_ENTRY_SIZE 12
#define BATCH_MAX_HEADER_SIZE \
	(BLOCK_HEADER_SIZE + BATCH_FIXED_SIZE + BATCH_MAX_BLOCKS * BATCH_ENTRY_SIZE)

struct batch_entry {
	enum block_kind kind;
	uint32_t size; // Without the block's header.
	uint32_t checksum; // With it.
	uint32_t event_count;
	uint8_t channel;
};

// What a batch block says of the blocks that follow it.
struct batch {
	uint32_t segment;
	uint64_t first_ticks, last_ticks;
	uint32_t count;
	struct batch_entry entries[BATCH_MAX_BLOCKS];
};

enum batch_status {
	BATCH_VALID,
	BATCH_INCOMPLETE,
	BATCH_INVALID,
};

// `bytes` start at the batch block's header.
enum batch_status batch_parse(struct span bytes, struct batch *batch);
void batch_append(struct buffer *out, const struct batch *batch);
size_t batch_header_size(const struct batch *batch);
size_t batch_size(const struct batch *batch); // With its blocks.

uint32_t block_checksum(struct span bytes);

static inline void block_append_header(struct buffer *out, enum block_kind kind, size_t size)
{
	buffer_le32(out, (uint32_t)kind << 24 | (uint32_t)size);
}

// Version 6 strings: a varuint size, then UTF-8.
static inline struct span cursor_string(struct cursor *c)
{
	return cursor_span(c, cursor_varuint(c));
}

static inline void buffer_string(struct buffer *out, const char *text)
{
	buffer_varuint(out, strlen(text));
	buffer_puts(out, text);
}

// For parts that begin with their 16-bit size. buffer_end_sized is false if the part is too long.
size_t buffer_begin_sized(struct buffer *out);
bool buffer_end_sized(struct buffer *out, size_t begin);
