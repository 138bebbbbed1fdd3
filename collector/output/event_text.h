// One record with its fields, labels and stack, as a line of JSON or as text for people.
#pragma once

#include "collector/clr/dynamic.h"
#include "collector/model/trace.h"

struct event_style {
	struct trace *trace;
	const struct gc_schema *gc_schema;
	bool stacks;
};

// Both end with a newline.
void event_append_json(struct buffer *out, const struct event_style *style,
		       const struct record *record);
void event_append_text(struct buffer *out, const struct event_style *style,
		       const struct record *record);
