// Where the segments of one of our traces begin. All zeros is an empty index.
#pragma once

#include "nettrace/wrap/byte_stream.h"

#define INDEX_MAGIC "BraidIdx"
// The end of a closed trace: the offset of its last batch, the magic, and the end marker.
#define INDEX_TAIL_SIZE 20

enum nettrace_index_flag {
	// The segment declares names for stacks that came before them.
	NETTRACE_INDEX_LATE_NAMES = 1 << 0,
};

struct nettrace_index_entry {
	uint64_t offset, first_ticks;
	uint32_t flags; // Of all segments from this one to the next that is listed.
};

struct nettrace_index {
	struct buffer entries;
	uint64_t segment_count;
	unsigned thinning; // It lists one segment in 2 to this power, which bounds its size.
};

void nettrace_index_deinit(struct nettrace_index *index);
void nettrace_index_add(struct nettrace_index *index, uint64_t offset, uint64_t first_ticks);
// Adds enum nettrace_index_flag to the segment that was added last.
void nettrace_index_flag(struct nettrace_index *index, uint32_t flags);
// NULL from the end of the list on.
const struct nettrace_index_entry *nettrace_index_at(const struct nettrace_index *index, size_t i);
// The offset to read from, so as to miss no event at or after `ticks`; 0 for the first segment.
uint64_t nettrace_index_find(const struct nettrace_index *index, uint64_t ticks);

// The contents of an index block, in the batch at `batch_offset`.
void nettrace_index_append(struct buffer *out, const struct nettrace_index *index,
			   uint64_t batch_offset);

// These two find the index of a stored trace, and leave the stream's position undefined.
// From the end of a trace that was closed. False if it has none, or the stream cannot seek.
bool nettrace_index_load(struct byte_stream *stream, struct nettrace_index *index);
// By stepping from batch to batch, as far as `until_ticks` or the first damage.
void nettrace_index_rebuild(struct byte_stream *stream, uint64_t until_ticks,
			    struct nettrace_index *index);
