// Version 6 label lists: what an event carries beside its payload, such as activity ids.
#pragma once

#include "nettrace/base/cursor.h"
#include "nettrace/type.h"

// The values are those of the file format.
enum nettrace_label_kind {
	NETTRACE_LABEL_ACTIVITY_ID = 1,
	NETTRACE_LABEL_RELATED_ACTIVITY_ID = 2,
	NETTRACE_LABEL_TRACE_ID = 3,
	NETTRACE_LABEL_SPAN_ID = 4,
	NETTRACE_LABEL_STRING = 5,
	NETTRACE_LABEL_INTEGER = 6,
	NETTRACE_LABEL_OPCODE = 7,
	NETTRACE_LABEL_KEYWORDS = 8,
	NETTRACE_LABEL_LEVEL = 9,
	NETTRACE_LABEL_VERSION = 10,
};

#define NETTRACE_LABEL_LAST 0x80
#define NETTRACE_GUID_SIZE 16
#define NETTRACE_ACTIVITY_LABELS_SIZE (2 * (1 + NETTRACE_GUID_SIZE))

struct nettrace_label {
	enum nettrace_label_kind kind;
	bool last;
	struct span key; // Of a string or an integer.
	struct span bytes; // A string, or the 16 bytes of an id.
	uint64_t number; // All other kinds; signed for an integer.
};

// Reads one label. False at the end of the cursor, or if it is malformed, which fails the cursor.
bool nettrace_label_next(struct cursor *list, struct nettrace_label *label);
// The list for two activity ids, either of which may be NULL or all zeros; empty if both are.
struct span nettrace_activity_labels(uint8_t storage[NETTRACE_ACTIVITY_LABELS_SIZE],
				     const uint8_t *activity, const uint8_t *related);
// Sets the opcode, keywords, level and version that the list states.
void nettrace_labels_override(struct span labels, struct nettrace_type *type);
