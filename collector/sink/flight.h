// A flight recorder: keeps the newest segments of a live trace in memory, within a time and a size.
#pragma once

#include "collector/sink/nettrace_sink.h"

struct flight;

// The trace must outlive the recorder.
struct error *flight_create(struct trace *trace, uint64_t window_ns, uint64_t max_size,
			    struct flight **out);
void flight_destroy(struct flight *flight); // Accepts NULL. Release what is held first.
struct sink *flight_sink(struct flight *flight);

// What follows is for other threads than the sink's, which never waits for them.

// Segments, oldest first, that stay valid while recording goes on.
struct flight_hold {
	struct nettrace_segment *segments;
	size_t count;
};

// Waits until the recording has reached `until_ns`, has ended, or the deadline has passed, and
// holds what the ring has then.
struct flight_hold flight_hold(struct flight *flight, uint64_t until_ns, uint64_t deadline_ns);
void flight_release(struct flight_hold *hold);

struct flight_usage {
	uint64_t size, span_ns;
};

struct flight_usage flight_usage(struct flight *flight);
