// A flight recorder: keeps the newest segments of a live trace in memory, within a time and a size.
// When it is full, the processes that hold most of it lose their oldest events, which a loss record
// then stands for.
#pragma once

#include "collector/store/nettrace_sink.h"

struct flight;

struct flight_options {
	uint64_t window_ns, max_size;
	// Told of each loss record that it makes, on the sink's thread.
	void (*on_loss)(void *context, const struct loss *loss);
	void *context;
};

// The trace must outlive the recorder.
struct error *flight_create(struct trace *trace, const struct flight_options *options,
			    struct flight **out);
void flight_destroy(struct flight *flight); // Accepts NULL. Release what is held first.
struct sink *flight_sink(struct flight *flight);

// What follows is for any thread. The sink's thread never waits for the others.

// Takes effect when the sink next advances. What still fits is kept.
void flight_resize(struct flight *flight, uint64_t window_ns, uint64_t max_size);

// The time span that made a rule fire, whose snapshot is still to be taken. Its events are dropped
// last, and the window before it does not expire.
struct flight_claim {
	uint32_t pid;
	uint64_t from_ns, to_ns;
};

// The claim is borrowed until it is withdrawn. Withdrawing one that is not there does nothing.
void flight_add_claim(struct flight *flight, struct flight_claim *claim);
void flight_withdraw_claim(struct flight *flight, struct flight_claim *claim);

// Waits until the recording has reached `until_ns`, has ended, or patience has run out.
void flight_await(struct flight *flight, uint64_t until_ns, uint64_t patience_ns);

// Segments, oldest first, that stay valid while recording goes on. They may come to take as much
// memory again as the ring, so have one hold at a time.
struct flight_hold {
	struct nettrace_segment *segments;
	size_t count;
	uint64_t reached_ns; // How far the recording had come.
	// The ends of the last segments that went whole: for any reason, and for lack of room.
	uint64_t gone_ns, crowded_out_ns;
};

// Holds the window before `cause_ns` and all since. It waits for the sink to close its segment,
// until patience has run out.
struct flight_hold flight_hold(struct flight *flight, uint64_t cause_ns, uint64_t patience_ns);
void flight_release(struct flight_hold *hold);

struct flight_usage {
	uint64_t size;
	uint64_t whole_ns; // How far back no process has lost anything.
};

struct flight_usage flight_usage(struct flight *flight);
