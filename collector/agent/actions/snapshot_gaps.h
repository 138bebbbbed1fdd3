// What a snapshot covers, lacks and shows, for its summary.
#pragma once

#include "collector/analysis/finding.h"
#include "collector/store/flight/flight.h"

struct snapshot_gap {
	char *source, *reason;
	uint64_t from_ns, to_ns, events; // The count is 0 if it is unknown.
};

struct snapshot_extent {
	const struct flight_claim *cause; // Its pid is 0 if every process matters.
	uint64_t until_ns; // How far it should reach.
	bool wants_memory;

	uint64_t from_ns, to_ns;
	bool holds_cause;
	ARRAY(struct snapshot_gap) missing;
	struct finding_list findings;
	char *memory_json; // Or NULL.
};

void snapshot_extent_deinit(struct snapshot_extent *extent);
// Fills in each from `from_ns` on. The hold is not empty.
struct error *snapshot_describe(const struct trace *origin, uint64_t window_ns,
				const struct flight_hold *hold, struct snapshot_extent **extents,
				size_t count);
void snapshot_extent_put_json(struct json *json, const struct snapshot_extent *extent);
// What the flight recorder could not keep, in words, if anything.
void snapshot_append_lack(struct buffer *text, const struct snapshot_extent *extent);
