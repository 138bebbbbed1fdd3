// A stored trace as a source: reads a file or a pipe in any wrapping, keeps the model, and feeds
// a sink in time order, with times in nanoseconds.
#pragma once

#include "collector/model/trace.h"
#include "collector/record/sink.h"

struct replay;

struct replay_options {
	const char *identity_path; // For encrypted input.
	// Frames need their names as they are delivered. A file that has them at its end, as
	// dotnet-trace's do, is then read twice.
	bool need_names;
	// Offsets from the trace's start; a `to_ns` of 0 is its end. Records outside are applied to
	// the model as far as needed, but not delivered.
	uint64_t from_ns, to_ns;
	bool no_progress; // For a sink that prints as it goes. Else a terminal shows a status line.
};

// Reads the header. "-" is standard input.
struct error *replay_open(const char *path, const struct replay_options *options,
			  struct replay **out);
// The same for a trace that is in memory, in parts that outlive the replay.
struct error *replay_open_spans(const struct span *parts, size_t count,
				const struct replay_options *options, struct replay **out);
void replay_close(struct replay *replay); // Accepts NULL.
struct trace *replay_trace(struct replay *replay);
// Delivers all that can be read and finishes the sink. ERROR_DAMAGED then says what could not be.
// Gaps in another writer's sequence numbers arrive as RECORD_LOSS.
struct error *replay_run(struct replay *replay, struct sink *sink);
// The events stored in the file that were read so far, as TraceEvent would count them.
uint64_t replay_event_count(const struct replay *replay);
// Once all is read: our writer never finished the trace, though all that is there may be sound.
bool replay_is_unclosed(const struct replay *replay);
// How far from its start the trace has been read.
uint64_t replay_position_ns(const struct replay *replay);
