// What consumes records, the same live and from a file. All calls come from one thread, in time
// order, and after the model has applied the record. Embed the struct and use CONTAINER_OF.
#pragma once

#include "collector/record/record.h"
#include "nettrace/base/error.h"

// Groups of records that a file stores apart, so that a reader can skip those it does not want.
// Life cycle, names, configuration and loss are always delivered.
enum channel {
	CHANNEL_RUNTIME = 1 << 0, // Events of .NET runtimes, and tracepoints.
	CHANNEL_SAMPLES = 1 << 1,
	CHANNEL_SCHEDULING = 1 << 2, // Switches, throttling and stalls.
};

struct sink {
	struct error *(*write)(struct sink *sink, const struct record *record);
	// Optional. Everything before time_ns has been written. Live, it is called about every
	// 50 ms, also when there are no records or the time has not moved.
	struct error *(*advance)(struct sink *sink, uint64_t time_ns);
	// Optional. Called once at the end, also after damaged input or a failed write.
	struct error *(*finish)(struct sink *sink, uint64_t end_ns);
	// Optional, for a sink that only counts. In place of records that declare nothing, a file
	// may report how many there are of one schema and pid, in no set order.
	void (*count)(struct sink *sink, const struct record *like, uint64_t count);
	void (*destroy)(struct sink *sink); // Optional.
	unsigned unwanted_channels; // A hint: such records may still come.
	bool done; // Set by the sink to end the run early, as a success.
};

struct error *sink_advance(struct sink *sink, uint64_t time_ns);
struct error *sink_finish(struct sink *sink, uint64_t end_ns);
void sink_destroy(struct sink *sink); // Accepts NULL.

// Feeds several sinks, in their order, until one fails or is done. It owns none of them.
// A branch that only watches the time may lack `write`.
struct tee {
	struct sink sink;
	struct sink **branches; // Ends with NULL.
};

struct sink *tee_init(struct tee *tee, struct sink **branches);
