// The records that a .NET runtime writes to user_events.
#pragma once

#include "nettrace/base/cursor.h"

#define DOTNET_RECORD_FIELDS \
	"u8 version; u16 event_id; __rel_loc u8[] extension; __rel_loc u8[] payload"

// It points into the bytes that it was parsed from.
struct dotnet_record {
	uint16_t tracepoint_id, event_id;
	struct span payload;
	// Only an event's first record in a session has it: NetTrace 5 metadata, without its id.
	struct span metadata;
	const uint8_t *activity_id, *related_activity_id; // 16 bytes each, or NULL.
};

// `raw` is the tracepoint's record with its common fields, as perf gives it.
bool dotnet_record_parse(struct span raw, struct dotnet_record *record);
