// Turns a tracepoint's `format` file into a NetTrace type, and its records into payloads of that
// type. Any program may define a user_events tracepoint, so neither is trusted.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"
#include "nettrace/type.h"

#define TRACEPOINT_MAX_FIELDS 256
#define TRACEPOINT_MAX_PAYLOAD (60 * KIB)

enum tracepoint_storage {
	TRACEPOINT_INLINE,
	TRACEPOINT_TAIL, // From its offset to the record's end.
	TRACEPOINT_DATA_LOC, // A word that holds a size, and an offset from the record's start.
	TRACEPOINT_REL_LOC, // The same, from the word's end.
};

struct tracepoint_field {
	enum tracepoint_storage storage;
	uint32_t offset, size;
	uint32_t element_size; // 0 for a single number.
	bool is_text;
};

struct tracepoint_format {
	// The provider is the tracepoint's system, and the id its id in this boot. Text is an array
	// of UTF-8 units. The fields that all tracepoints share are left out.
	struct nettrace_type *type;
	struct tracepoint_field *fields; // One for each of the type's.
};

struct error *tracepoint_format_parse(struct tracepoint_format *format, const char *system,
				      struct span text);
void tracepoint_format_deinit(struct tracepoint_format *format); // Accepts all zeros.
// NULL if it has no such field.
const struct tracepoint_field *tracepoint_format_find(const struct tracepoint_format *format,
						      const char *name);

// A field's bytes in a record: empty if they lie outside it, and text without its NUL.
struct span tracepoint_field_bytes(const struct tracepoint_field *field, struct span record);
uint64_t tracepoint_field_number(const struct tracepoint_field *field, struct span record);
// Replaces the contents of `payload`. False if that would pass TRACEPOINT_MAX_PAYLOAD.
bool tracepoint_format_encode(const struct tracepoint_format *format, struct span record,
			      struct buffer *payload);
