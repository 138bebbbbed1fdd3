// The tables behind events.h.
#pragma once

#include "nettrace/base/cursor.h"

// `fields` is a list of `Name:type`, parted by spaces. A type is a word that
// clr_field_code() knows or `{fields}`, and becomes an array with `[Count]`, an earlier field.
struct clr_layout {
	uint32_t id;
	const char *name, *fields;
};

#define CLR_LAYOUT_MAX_ID 320

// Each ends with a zeroed entry.
extern const struct clr_layout clr_runtime_layouts[], clr_rundown_layouts[],
	clr_sample_profiler_layouts[], clr_universal_system_layouts[];

// The enum nettrace_code or field_code for a word such as "u32", or 0.
unsigned clr_field_code(struct span word, uint32_t pointer_size);
