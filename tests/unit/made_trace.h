// Seeded, made-up recordings, and what a sink can tell of each record as a line of text.
#pragma once

#include "collector/store/nettrace_sink.h"

#define MADE_START_NS (1000 * NS_PER_S)
#define MADE_SEGMENT_NS (2 * NS_PER_MS)
// A key pair for tests alone.
#define MADE_RECIPIENT "age1uvhffner4xy2p4cq03ggra5lrx038ut9sl6llljdvkyymakv253shkf6d3"
#define MADE_IDENTITY "AGE-SECRET-KEY-1WG78FNJH8KECYATZDWUADKMKUHZ907W3H6RQTVTUQ3JPVLPAZJ3QDP47UT"

// Notes a line for each record but those that a trace file declares anew, and passes it on.
struct transcript {
	struct sink sink;
	struct trace *trace;
	struct sink *next; // Or NULL.
	bool original_ids; // For merged traces: processes and threads as their own hosts knew them.
	const char *host; // Or NULL; else only the processes of this one.
	ARRAY(char *) lines;
};

void transcript_init(struct transcript *transcript, struct trace *trace, struct sink *next);
void transcript_deinit(struct transcript *transcript);

void made_trace_init(struct trace *trace, const char *host);
void made_trace_deinit(struct trace *trace);
// Applies about `count` records to the trace's model, hands them to the sink, and finishes it.
struct error *made_trace_play(struct trace *trace, unsigned seed, size_t count, struct sink *sink);
// The same into a file, wrapped as its name asks. The transcript may be NULL.
struct error *made_trace_write(const char *path, const char *host, unsigned seed, size_t count,
			       struct transcript *transcript);
struct error *made_identity_write(const char *path);
void read_whole_file(const char *path, struct buffer *out);
