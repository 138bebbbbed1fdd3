// What a budget left out of a trace: of which process, and when. All zeros is an empty list.
#pragma once

#include "collector/base/json.h"
#include "collector/model/trace.h"

struct omission {
	uint32_t pid;
	enum detail_subject subject;
	enum detail_level level;
	uint64_t from_ns, to_ns; // The end is UINT64_MAX while it lasts.
};

struct omissions {
	ARRAY(struct omission) list; // By their start. Beyond a bound, those of a kind become one.
	struct map open; // Indexes plus one, by pid and subject.
};

void omissions_deinit(struct omissions *omissions);
void omissions_write(struct omissions *omissions, const struct trace *trace,
		     const struct record *record); // Any kind.
// Cuts them to fit the interval.
void omissions_finish(struct omissions *omissions, uint64_t from_ns, uint64_t to_ns);

void omissions_put_json(struct json *json, const struct omissions *omissions);
void omission_append_text(struct buffer *out, const struct omission *omission, uint64_t start_ns);
