// What only files hold: Universal.System's declarations, the mark of a restatement, our keys in
// the header, and the numbers of the channels. docs/format.md specifies them.
#pragma once

#include "collector/record/builtin.h"

#define HEADER_KEY_CLOCK "braid.clock"
#define HEADER_KEY_HOST "braid.host"
#define HEADER_KEY_BOOT_ID "braid.boot_id"
#define HEADER_KEY_PID_NAMESPACE "braid.pid_namespace"
#define HEADER_KEY_ARCHITECTURE "braid.architecture"
#define HEADER_KEY_PAGE_SIZE "SystemPageSize"
#define HEADER_KEY_START_UNIX_NS "braid.start_unix_ns"
#define HEADER_KEY_LATE_NAMES "braid.late_names"

// The label list of a RECORD_RESTATED: the integer label "braid.restated", of 1.
#define RESTATED_LABELS ((struct span){ (const uint8_t *)"\206\016braid.restated\002", 17 })

// The values are the events' ids.
enum universal_event {
	UNIVERSAL_EXISTING_PROCESS,
	UNIVERSAL_PROCESS_CREATE,
	UNIVERSAL_PROCESS_EXIT, // A built-in record.
	UNIVERSAL_MAPPING,
	UNIVERSAL_SYMBOL,
	UNIVERSAL_MAPPING_METADATA,
	// Not of Universal.System, but also only for TraceEvent: see encoder_declare_reused_thread.
	UNIVERSAL_THREAD_REUSE,
	// Ours too, but read as those of Universal.System are. TraceEvent would take it for a name.
	UNIVERSAL_FUNCTION,
	UNIVERSAL_EVENT_COUNT,
};

// In our own provider.
#define THREAD_REUSE_ID 100
#define FUNCTION_ID 101

const struct nettrace_type *universal_type(enum universal_event event);

struct universal_process {
	uint64_t local_pid;
	struct span name, namespace_name;
};

struct universal_mapping {
	uint64_t id, metadata_id;
	struct mapping_info info;
	bool placeholder; // No real mapping: TraceEvent drops a symbol that has none.
};

struct universal_symbol {
	uint64_t id, mapping_id;
	uint64_t start, size;
	struct span name, module, tier, source; // As the model has them.
	bool late; // It also names addresses of earlier events.
};

// Each replaces the buffer's contents with the event's payload.
void universal_encode_process(struct buffer *out, const struct universal_process *process);
void universal_encode_mapping(struct buffer *out, const struct universal_mapping *mapping);
void universal_encode_symbol(struct buffer *out, const struct universal_symbol *symbol);
void universal_encode_metadata(struct buffer *out, uint64_t id, struct span json);
void universal_encode_function(struct buffer *out, uint64_t start, uint64_t size);

// False if the payload is malformed. Spans point into it, or into `storage`.
bool universal_decode_process(struct span payload, struct universal_process *process);
bool universal_decode_mapping(struct span payload, struct universal_mapping *mapping);
bool universal_decode_symbol(struct span payload, struct buffer *storage,
			     struct universal_symbol *symbol);
bool universal_decode_metadata(struct span payload, uint64_t *id, struct span *json);
bool universal_decode_function(struct span payload, uint64_t *start, uint64_t *size);
