// Encodes NetTrace version 6 into memory, as self-contained segments of checksummed batches.
// docs/format.md has the layout. Running out of memory is sticky: see nettrace_writer_output.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"
#include "nettrace/header.h"

// Events of each channel are stored in blocks of their own, which a reader can step over.
#define NETTRACE_CHANNEL_COUNT 4
#define NETTRACE_MAX_PAYLOAD_SIZE (4 * MIB)

struct nettrace_writer;

// The ids are those that this segment has given out; a stack or label list of 0 is none.
struct nettrace_row {
	uint64_t ticks; // Never less than that of the row before.
	uint32_t type_id, thread_id, stack_id, labels_id;
	uint32_t cpu; // UINT32_MAX if unknown.
	unsigned channel;
	struct span payload;
};

// How far the batches that have ended reach.
struct nettrace_extent {
	uint64_t event_count, last_ticks;
};

// The output begins with the stream header. Stacks are stored with the header's pointer size.
struct error *nettrace_writer_create(const struct nettrace_header *header,
				     struct nettrace_writer **out);
void nettrace_writer_destroy(struct nettrace_writer *writer); // Accepts NULL.

// These two give a new id each time.
uint32_t nettrace_writer_add_type(struct nettrace_writer *writer, const struct nettrace_type *type);
uint32_t nettrace_writer_add_thread(struct nettrace_writer *writer, uint64_t pid, uint64_t tid);
// These two give equal things one id. Ids count up from 1.
uint32_t nettrace_writer_intern_stack(struct nettrace_writer *writer, const uint64_t *frames,
				      size_t count);
uint32_t nettrace_writer_intern_labels(struct nettrace_writer *writer, struct span labels);

void nettrace_writer_add_event(struct nettrace_writer *writer, const struct nettrace_row *row);
// Leaves a gap in the sequence numbers of channel 0, which other readers count as lost events.
void nettrace_writer_note_loss(struct nettrace_writer *writer, uint64_t count);

// Gives the current segment these enum nettrace_index_flag.
void nettrace_writer_flag_segment(struct nettrace_writer *writer, uint32_t flags);

// Moves all that was added to the output, as happens by itself every 256 KiB or so.
void nettrace_writer_end_batch(struct nettrace_writer *writer);
// Ends the batch, and forgets every id.
void nettrace_writer_end_segment(struct nettrace_writer *writer);
// Appends the time at which the trace ends, the index and the end-of-stream marker.
void nettrace_writer_finish(struct nettrace_writer *writer, uint64_t end_ticks);

// Whole blocks, ready to be stored. Check `failed`, take the bytes, and set the size to 0.
struct buffer *nettrace_writer_output(struct nettrace_writer *writer);
struct nettrace_extent nettrace_writer_extent(const struct nettrace_writer *writer);
uint64_t nettrace_writer_segment_size(const struct nettrace_writer *writer); // Its bytes so far.
uint64_t nettrace_writer_event_count(const struct nettrace_writer *writer); // Of all segments.
size_t nettrace_writer_id_count(const struct nettrace_writer *writer); // Of this segment.
