// What the two sides of the merger share.
//
// A producer packs records into chunks as they come, and starts a new run whenever time steps
// back. The consumer keeps a heap of runs. A chunk is split into its runs only when its earliest
// record is due; until then it is one entry of the heap, and can be moved to disk.
#pragma once

#include <stdatomic.h>

#include "collector/base/lock.h"
#include "collector/base/memory.h"
#include "collector/merge/merger.h"
#include "collector/merge/spill.h"

#define CHUNK_SIZE (64 * KIB)

// Followed by frames, payload and labels, and padded to 8 bytes.
struct packed_record {
	uint64_t time_ns;
	const struct schema *schema;
	uint32_t pid, tid;
	uint16_t cpu, flags, frame_count, labels_size;
	uint32_t payload_size;
	uint32_t run_size; // In the first record of a run.
};

static inline size_t packed_size(size_t frame_count, size_t payload_size, size_t labels_size)
{
	return (sizeof(struct packed_record) + frame_count * 8 + payload_size + labels_size + 7) &
	       ~(size_t)7;
}

// The bytes of one input's chunks, plus 1 while the input is open. It is freed when that reaches 0.
struct backlog {
	_Atomic size_t size;
};

static inline void backlog_shrink(struct backlog *backlog, size_t size)
{
	if (atomic_fetch_sub(&backlog->size, size) == size)
		free(backlog);
}

struct chunk {
	struct chunk *next;
	struct backlog *backlog;
	uint8_t *data; // NULL while on disk.
	uint32_t size, capacity;
	uint32_t visible_count; // Records that are not internal.
	uint32_t open_runs;
	uint64_t min_ns, max_ns;
	const char *source;
	uint32_t pid;
	struct spill_place place;
};

struct run {
	uint64_t time_ns;
	uint64_t order; // Keeps records of equal time as they were pushed.
	struct chunk *chunk;
	uint32_t offset, end; // An end of 0 stands for a whole chunk that is not split yet.
};

struct pending_loss {
	const char *source, *reason;
	uint32_t pid;
	uint64_t count, from_ns, to_ns;
};

struct pending_losses {
	struct pending_loss *items;
	size_t count, capacity;
};

struct merger_input {
	struct merger *merger;
	const char *source;
	uint32_t pid;
	enum input_priority priority;
	struct backlog *backlog;

	// Under the merger's lock.
	uint64_t watermark_ns;
	size_t index;
	uint64_t halted_until_ns;
	uint64_t seen_watermark_ns, moved_ns; // When the consumer last saw it change.

	struct chunk *chunk;
	uint32_t run_start;
	uint64_t last_ns;
	bool busy; // It filled a chunk since it last published.
	struct pending_losses losses;
	struct buffer scratch;
};

struct demand {
	uint32_t pid;
	uint64_t until_ns;
};

struct merger {
	struct merger_options options;
	_Atomic size_t held_bytes, arrived_bytes, spilled_bytes;
	_Atomic uint64_t shared_limit_ns, shared_position_ns; // Copies, as of the last collection.
	_Atomic bool overdue; // The consumer is far behind what is settled.
	_Atomic bool has_consumer;

	pthread_mutex_t lock;
	pthread_cond_t arrival;
	ARRAY(struct merger_input *) inputs;
	struct chunk *arrived, **arrived_tail;
	ARRAY(uint8_t *) pool; // Spare buffers of CHUNK_SIZE.
	bool woken;
	struct demand demands[2]; // Of merger_expedite: the latest, and that of any other pid.

	// The consumer's alone.
	ARRAY(struct run) heap;
	uint64_t next_order, limit_ns, position_ns, collected_ns, patient_until_ns;
	struct chunk *spent;
	struct spill *spill;
	uint64_t spill_retry_ns;
	bool spill_warned;
	struct pending_losses losses;
	struct record current;
	struct buffer scratch;
};

// With the lock held: the time up to which records may be released.
uint64_t patience_limit(struct merger *merger, uint64_t now_ns);
uint8_t *chunk_buffer_take(struct merger *merger, size_t capacity);
void chunk_buffer_return(struct merger *merger, uint8_t *data, size_t capacity);
void pending_losses_add(struct pending_losses *losses, struct pending_loss loss);
struct record pending_loss_record(const struct pending_loss *loss, uint64_t time_ns,
				  struct buffer *storage);
