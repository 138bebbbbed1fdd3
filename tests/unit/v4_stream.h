// Builds a version 4 stream by hand, as a runtime would send it.
#pragma once

#include "nettrace/base/buffer.h"

#define V4_PID 42
#define V4_TICKS_PER_SECOND 10000000

// Of the type that v4_begin declares, Shop/Order with an array of strings and a number.
struct v4_event {
	uint64_t tid;
	uint32_t sequence;
	uint64_t ticks;
	bool sorted;
	uint8_t activity; // The first byte of its activity id.
};

// The header, one type, and one stack of 32-bit addresses 0x10 and 0x20.
void v4_begin(struct buffer *out);
void v4_events(struct buffer *out, const struct v4_event *events, size_t count);
void v4_sequence_point(struct buffer *out, uint64_t ticks, uint64_t tid, uint32_t sequence);
void v4_end(struct buffer *out);
