// An incremental reader of NetTrace versions 4 to 6. It takes bytes in pieces of any size, and
// does no I/O. One thread at a time.
//
//	for (;;) switch (nettrace_reader_next(reader, &event)) {
//	case NETTRACE_NEED_BYTES: read() into nettrace_reader_space, then nettrace_reader_commit
//	case NETTRACE_EVENT: ...
#pragma once

#include "nettrace/base/cursor.h"
#include "nettrace/base/error.h"
#include "nettrace/header.h"

struct nettrace_reader;

struct nettrace_reader_options {
	// Deliver events by time, not as stored, holding them back as long as that takes.
	bool time_order;
};

enum nettrace_item {
	NETTRACE_EVENT,
	NETTRACE_NEED_BYTES,
	NETTRACE_HEADER, // Once, before any event: see nettrace_reader_header.
	NETTRACE_GAP, // See nettrace_reader_gap. It comes before the events of its block.
	NETTRACE_SEQUENCE_POINT, // No later event is older than nettrace_reader_settled_ticks.
	// See nettrace_reader_take_error. Reading goes on where it can; else NETTRACE_END follows.
	NETTRACE_DAMAGE,
	NETTRACE_END, // From now on, always.
};

// A type of event. A version 6 trace may drop all of them at a sequence point.
struct nettrace_metadata {
	const struct nettrace_type *type;
	void *user; // The caller's, NULL at first. The reader never frees it.
	bool countable; // Set by the caller: see nettrace_reader_tally.
};

// Borrowed until the next call of any function of the reader.
struct nettrace_event {
	struct nettrace_metadata *metadata;
	uint64_t ticks;
	uint64_t pid, tid;
	uint32_t cpu; // UINT32_MAX if unknown.
	uint32_t frame_count;
	const uint64_t *frames; // Innermost first, widened to 64 bits.
	struct span payload;
	// One version 6 label list as encoded, or empty. Activity ids of older versions become one.
	struct span labels;
	bool sorted; // IsSorted: no later event is older.
	bool overrides; // The labels override parts of the type: see nettrace_labels_override.
};

// Events that the writer numbered but dropped.
struct nettrace_gap {
	uint64_t count;
	uint64_t from_ticks, to_ticks;
	uint64_t pid, tid; // Of the thread that captured them.
};

struct nettrace_tally {
	struct nettrace_metadata *metadata;
	uint64_t pid, count;
};

struct nettrace_reader_status {
	bool segmented; // It is from our own writer, and so made of segments and channels.
	bool index_seen; // Our writer ends a trace with its index, unless it was cut off.
	uint64_t event_count; // So far, with those of skipped channels.
	uint64_t unreadable_count; // Events that are known to have been lost to damage.
	uint64_t tallied_ticks; // The latest time among the events that were tallied.
};

// The options may be NULL.
struct error *nettrace_reader_create(const struct nettrace_reader_options *options,
				     struct nettrace_reader **out);
void nettrace_reader_destroy(struct nettrace_reader *reader); // Accepts NULL.

// Bytes may be added only before the first item, or right after NETTRACE_NEED_BYTES.
// Room for at least `size` more; NULL if memory ran out. The buffer grows to the largest block.
uint8_t *nettrace_reader_space(struct nettrace_reader *reader, size_t size);
void nettrace_reader_commit(struct nettrace_reader *reader, size_t size);
// No more will come. A cut trace then gives its last whole events, and NETTRACE_DAMAGE.
void nettrace_reader_end_input(struct nettrace_reader *reader);

// Sets *event for NETTRACE_EVENT only.
enum nettrace_item nettrace_reader_next(struct nettrace_reader *reader,
					const struct nettrace_event **event);

// Counts waiting events of countable types instead of delivering them, where their order cannot
// matter: in our traces up to the next declaration, and anywhere in a trace before version 6, which
// is not sorted from then on. Returns the number of tallies, which are borrowed like an event.
size_t nettrace_reader_tally(struct nettrace_reader *reader, const struct nettrace_tally **tallies);

const struct nettrace_header *nettrace_reader_header(const struct nettrace_reader *reader);
const struct nettrace_reader_status *nettrace_reader_status(const struct nettrace_reader *reader);
const struct nettrace_gap *nettrace_reader_gap(const struct nettrace_reader *reader);
uint64_t nettrace_reader_settled_ticks(const struct nettrace_reader *reader);
// Names the cause and the offset. ERROR_FAILED if this is no trace at all, else ERROR_DAMAGED.
struct error *nettrace_reader_take_error(struct nettrace_reader *reader);

// The rest is for traces from our own writer.
// Bit n set: channel n is stepped over, neither checked nor decoded.
void nettrace_reader_skip_channels(struct nettrace_reader *reader, unsigned channels);
// Likewise every channel but 0, in batches that end before this time.
void nettrace_reader_skip_before(struct nettrace_reader *reader, uint64_t ticks);
// Drops what is held. The next bytes are those from `offset` on, where a segment starts.
void nettrace_reader_restart_at(struct nettrace_reader *reader, uint64_t offset);
