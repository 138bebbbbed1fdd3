// The inside of the reader. framing.c finds the blocks, contents.c takes in what they hold, and
// reader.c delivers it, or tally.c counts it.
#pragma once

#include <inttypes.h>

#include "nettrace/base/pool.h"
#include "nettrace/runs.h"
#include "nettrace/tables.h"

// Events that wait for their turn in time order. Runtimes place a sequence point every 10 MB.
#define READER_MAX_HELD_SIZE (32 * MIB)

enum reader_phase {
	PHASE_HEADER,
	PHASE_BLOCKS,
	PHASE_SEARCHING, // For the next block that can be trusted, after damage.
	PHASE_ENDED,
};

// What the search for gaps counted in the latest block of another writer, so that a tally need not
// decode it again. The last count is of every id from there up.
struct block_counts {
	const uint8_t *rows; // Where they begin; NULL unless the block is one run, read in place.
	uint64_t last_ticks;
	uint32_t by_type[256];
};

struct nettrace_reader {
	struct runs runs;
	uint64_t horizon_ticks; // Rows up to here may be delivered.
	bool has_changes; // Something other than an event may be waiting.
	struct tables tables;
	struct nettrace_event event;
	uint8_t activity_labels[NETTRACE_ACTIVITY_LABELS_SIZE];
	struct nettrace_reader_status status;
	struct buffer tallies;
	struct map tally_places; // In `tallies`, by thread and type.
	struct block_counts block_counts;

	struct nettrace_reader_options options;
	struct nettrace_header header;
	struct pool header_pool;

	struct buffer input;
	size_t consumed;
	uint64_t input_offset; // Of input.data in the stream.
	uint64_t block_offset; // Of the block that is being read, for messages.
	bool input_ended;
	enum reader_phase phase;

	bool batch_damaged;
	uint32_t segment;
	unsigned skipped_channels;
	uint64_t skip_before_ticks;

	bool header_is_new, point_is_new, ever_damaged;
	uint64_t settled_ticks;
	struct error *error; // Not yet announced.
	struct error *announced_error;
	struct buffer gaps;
	size_t next_gap;
	struct nettrace_gap gap;
};

// Takes over the error, and adds the block's offset. ERROR_FAILED ends the reading. Accepts NULL.
static inline void reader_report(struct nettrace_reader *reader, struct error *err)
{
	if (!err)
		return;
	if (err->kind == ERROR_FAILED)
		reader->phase = PHASE_ENDED;
	err = error_wrap(err, "at offset %" PRIu64, reader->block_offset);
	bool outranks =
		reader->error && reader->error->kind != ERROR_FAILED && err->kind == ERROR_FAILED;
	reader->error =
		outranks ? error_first(err, reader->error) : error_first(reader->error, err);
	reader->ever_damaged = reader->has_changes = true;
}

// Reads one more block or batch, or ends the reading. False if that takes more bytes.
bool framing_step(struct nettrace_reader *reader);

// Takes in a block. Before a sequence point, every waiting row must have been delivered.
struct error *contents_read(struct nettrace_reader *reader, enum block_kind kind,
			    struct span block);
// Takes in the whole rows of an event block that is cut short.
void contents_salvage(struct nettrace_reader *reader, struct span block);
