// Decodes the rows of an event block. This is the reader's inner loop, and checked cursors would
// double its cost: a header is read without checks, and rejected afterwards if it overran. So
// ROW_SLACK bytes must be readable behind every block.
#pragma once

#include "nettrace/blocks.h"
#include "nettrace/labels.h"

#define ROW_SLACK 128
#define ALWAYS_INLINE inline __attribute__((always_inline))

// A place in a block, and the row before it, on which the next one builds.
struct rows {
	uint64_t ticks;
	const uint8_t *at, *end;
	uint64_t thread, capture_thread;
	uint32_t metadata, sequence, cpu, stack, labels, payload_size;
	const uint8_t *payload;
	const uint8_t *activity, *related_activity; // Before version 6. NULL for none.
	bool sorted, compressed, v6;
};

// False if the block's header is malformed.
bool rows_init(struct rows *rows, struct span block, bool v6);
bool rows_next_uncompressed(struct rows *rows);

static ALWAYS_INLINE uint64_t take_varuint(const uint8_t **at)
{
	uint64_t value = *(*at)++;
	if (value < 0x80)
		return value;
	value &= 0x7f;
	for (unsigned shift = 7; shift < 64; shift += 7) {
		uint64_t byte = *(*at)++;
		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return value;
}

static ALWAYS_INLINE const uint8_t *take_guid(const uint8_t **at)
{
	static const uint8_t zeros[NETTRACE_GUID_SIZE];
	const uint8_t *guid = *at;
	*at += NETTRACE_GUID_SIZE;
	return memcmp(guid, zeros, sizeof(zeros)) != 0 ? guid : NULL;
}

// False at the end, and at a row that does not fit, which leaves `at` short of `end`.
static ALWAYS_INLINE bool rows_next_compressed(struct rows *rows)
{
	const uint8_t *at = rows->at;
	if (unlikely(at == rows->end))
		return false;
	unsigned flags = *at++;
	if (flags & ROW_METADATA)
		rows->metadata = (uint32_t)take_varuint(&at);
	rows->sequence++;
	if (flags & ROW_CAPTURE) {
		rows->sequence += (uint32_t)take_varuint(&at);
		rows->capture_thread = take_varuint(&at);
		rows->cpu = (uint32_t)take_varuint(&at);
	}
	if (flags & ROW_THREAD)
		rows->thread = take_varuint(&at);
	if (flags & ROW_STACK)
		rows->stack = (uint32_t)take_varuint(&at);
	rows->ticks += take_varuint(&at);
	if (flags & (ROW_LABELS | ROW_RELATED_ACTIVITY)) {
		if (rows->v6 && (flags & ROW_LABELS))
			rows->labels = (uint32_t)take_varuint(&at);
		if (!rows->v6 && (flags & ROW_LABELS))
			rows->activity = take_guid(&at);
		if (!rows->v6 && (flags & ROW_RELATED_ACTIVITY))
			rows->related_activity = take_guid(&at);
	}
	rows->sorted = flags & ROW_SORTED;
	if (flags & ROW_PAYLOAD_SIZE)
		rows->payload_size = (uint32_t)take_varuint(&at);
	if (unlikely(rows->end - at < (ptrdiff_t)rows->payload_size))
		return false;
	rows->payload = at;
	rows->at = at + rows->payload_size;
	return true;
}

static ALWAYS_INLINE bool rows_next(struct rows *rows)
{
	if (likely(rows->compressed))
		return rows_next_compressed(rows);
	// Through a copy, so that a caller's local need not live in memory.
	struct rows copy = *rows;
	bool found = copy.at != copy.end && rows_next_uncompressed(&copy);
	*rows = copy;
	return found;
}
