// Where the segments of one of our traces begin. All zeros is an empty index.
#pragma once

#include "nettrace/buffer.h"

#define INDEX_MAGIC "BraidIdx"
// The end of a closed trace: the offset of its last batch, the magic, and the end marker.
#define INDEX_TAIL_SIZE 20

enum nettrace_index_flag {
	// Some names are declared only after the stacks that use them.
	NETTRACE_INDEX_LATE_NAMES = 1 << 0,
};

struct nettrace_index_entry {
	uint64_t offset, first_ticks;
};

struct nettrace_index {
	struct buffer entries;
	uint32_t flags;
	uint64_t segment_count;
	unsigned thinning; // It lists one segment in 2 to this power, which bounds its size.
};

void nettrace_index_deinit(struct nettrace_index *index);
void nettrace_index_add(struct nettrace_index *index, uint64_t offset, uint64_t first_ticks);
// The offset to read from, so as to miss no event at or after `ticks`; 0 for the first segment.
uint64_t nettrace_index_find(const struct nettrace_index *index, uint64_t ticks);

// The contents of an index block, in the batch at `batch_offset`.
void nettrace_index_append(struct buffer *out, const struct nettrace_index *index,
			   uint64_t batch_offset);
bool nettrace_index_parse(struct span block, struct nettrace_index *index);
