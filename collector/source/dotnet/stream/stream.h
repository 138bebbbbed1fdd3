// One streaming session of the recording: started by a runtime's thread, read by the stream reader,
// and freed by the former once it has ended.
#pragma once

#include "collector/source/dotnet/delivery.h"
#include "collector/source/dotnet/stream/drops.h"
#include "collector/source/dotnet/stream/flush_watch.h"

struct stream {
	struct delivery delivery;
	struct ipc_session session;
	struct session_options options; // As it was started, with `providers` for its list.
	struct provider_list providers;
	bool standing, blocking;
	bool only_names; // It runs beside the stream that has the events.
	bool has_events; // Some of what it brings goes into the trace.

	// Under the source's lock.
	bool stop_wanted, ended;
	struct error *damage; // Once it has ended: what was wrong with its bytes.

	// The runtime's thread's.
	uint64_t stop_sent_ns;
	_Atomic uint64_t give_up_ns; // 0 until it has been asked to stop.
	int stop_fd;

	// The stream reader's.
	_Atomic bool abandoned;
	_Atomic uint64_t last_read_ns;
	struct nettrace_reader *reader;
	const struct nettrace_header *header; // NULL until it has come.
	struct merger_input *input;
	struct flush_watch watch;
	struct drops drops;
	int64_t clock_offset_ns;
	uint64_t opened_ns, sorted_ns, watermark_ns, congested_since_ns, last_event_ns;
	uint64_t latest_ns; // The time of its latest event.
	uint64_t halted_since_ns; // 0 while its process runs.
	uint64_t recent_events; // Events in excess of a low rate.
	bool closed, warned_of_gcs;
	bool whole; // The runtime has marked its end.
	bool discarding; // Its events are only counted.
};

// Does the handshake. The stream is not read until it is given to the stream reader.
struct error *stream_open(struct runtime *runtime, uint64_t claim,
			  const struct session_options *options, struct stream **out);
void stream_destroy(struct stream *stream);
// Makes it end soon, without what the runtime still holds. Any thread.
void stream_abandon(struct stream *stream);

// For the stream reader. Reads a piece and pushes its events; false once the stream is over.
bool stream_read_once(struct stream *stream);
// Whether its recent rate of events is low.
bool stream_is_modest(const struct stream *stream);
// It is young and has little to send, and its thread has yet to be seen idle.
bool stream_is_learning(const struct stream *stream, uint64_t now_ns);
// Moves the watermark as far as is safe. `tick` counts the reader's ticks.
void stream_tick(struct stream *stream, unsigned tick);
// Hands the stream back to its runtime's thread.
void stream_end(struct stream *stream);
