// Decodes a payload by its type: as JSON, as text, or one field by name.
// For the runtime's events, take the type from event_type_of() in dotnet/clr_events.h.
#pragma once

#include "nettrace/base/buffer.h"
#include "nettrace/type.h"

#define FIELDS_MAX_DEPTH 32
#define FIELDS_MAX_VALUES 1000000 // In one payload; elements of no size could be endless.

// Codes that only our own layouts use. They never reach a file.
enum field_code {
	FIELD_ADDRESS32 = 128,
	FIELD_ADDRESS64,
	FIELD_UTF8_STRING, // Ends with NUL.
	// `length` is the index of an earlier field of the same object, which holds the count.
	FIELD_COUNTED_ARRAY,
};
#define FIELDS_MAX_COUNT_INDEX 32

enum fields_fit {
	FIELDS_EXACT,
	FIELDS_SHORT, // The payload ends between two fields, as an older version's does.
	FIELDS_LONG, // Bytes are left after the last field.
	FIELDS_MALFORMED, // The fields before the bad one were decoded.
};

// An object, well formed whatever the fit. Addresses, GUIDs, times, byte arrays (hexadecimal) and
// numbers that are not finite are strings.
enum fields_fit fields_append_json(struct buffer *out, const struct nettrace_type *type,
				   struct span payload);
// Name=1 Other="text", safe for a terminal.
enum fields_fit fields_append_text(struct buffer *out, const struct nettrace_type *type,
				   struct span payload);

// A name may be a path through objects ("Payload.Mean"). A bare name that is not at the top is
// looked for inside objects too. False if the field is not there.
// Appends the value as UTF-8, without quotes or escapes; arrays and objects as JSON.
bool fields_find_text(const struct nettrace_type *type, struct span payload, const char *name,
		      struct buffer *out);
