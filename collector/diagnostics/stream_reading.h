// What all readers of a streaming session's socket do alike.
#pragma once

#include "collector/record/record.h"
#include "nettrace/reader.h"

// Moves one piece from a non-blocking socket into a reader that needs bytes. False once the socket
// is closed, which the reader is told too.
bool stream_read(int fd, struct nettrace_reader *reader);
// Whether the runtime has closed the socket, after which it may reuse the session's id.
bool stream_hung_up(int fd);

static inline struct record stream_record(const struct nettrace_event *event,
					  const struct schema *schema, uint32_t pid,
					  uint64_t time_ns)
{
	return (struct record){
		.time_ns = time_ns,
		.schema = schema,
		.pid = pid,
		.tid = (uint32_t)event->tid,
		.cpu = event->cpu < CPU_UNKNOWN ? (uint16_t)event->cpu : CPU_UNKNOWN,
		.frame_count = (uint32_t)min_u64(event->frame_count, RECORD_MAX_FRAMES),
		.frames = event->frames,
		.payload = event->payload,
		.labels = event->labels,
	};
}
