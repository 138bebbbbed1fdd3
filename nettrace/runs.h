// Merges runs of rows by time, decoding them in place. Ties go to the run that was added first.
// All zeros is an empty set.
#pragma once

#include "nettrace/rows.h"

#define RUNS_MAX_COUNT 65536

// A copy of a block, which lives as long as any run in it.
struct held_block {
	size_t size, users;
	uint8_t bytes[];
};

struct run {
	struct rows rows; // Its first row that has not been delivered is decoded.
	uint64_t order;
	struct held_block *block; // NULL if its bytes are borrowed.
};

struct runs {
	struct run **heap;
	size_t count, capacity;
	uint64_t next_order;
	size_t held_size;
	struct run *spent; // Ended, but its last row may still be in use.
};

void runs_clear(struct runs *runs); // Leaves the set empty and usable.
// The caller is the block's first user. NULL if memory ran out.
struct held_block *runs_hold(struct runs *runs, struct span bytes);
void runs_release(struct runs *runs, struct held_block *block); // Accepts NULL.
// `rows` has its first row decoded. False if memory ran out.
MUST_USE bool runs_add(struct runs *runs, const struct rows *rows, struct held_block *block);
// Drops the first run. False if it ended at a malformed row.
bool runs_drop_first(struct runs *runs);

static inline bool run_precedes(const struct run *a, const struct run *b)
{
	return a->rows.ticks < b->rows.ticks ||
	       (a->rows.ticks == b->rows.ticks && a->order < b->order);
}

static inline void runs_sift_down(struct runs *runs)
{
	struct run **heap = runs->heap, *run = heap[0];
	size_t at = 0;
	for (size_t child = 1; child < runs->count; at = child, child = 2 * at + 1) {
		child += child + 1 < runs->count && run_precedes(heap[child + 1], heap[child]);
		if (!run_precedes(heap[child], run))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

// Steps past the earliest row, whose bytes stay until the next step. False if its run then met a
// malformed row.
static ALWAYS_INLINE bool runs_advance(struct runs *runs)
{
	if (unlikely(!rows_next(&runs->heap[0]->rows)))
		return runs_drop_first(runs);
	if (runs->count > 1)
		runs_sift_down(runs);
	return true;
}
