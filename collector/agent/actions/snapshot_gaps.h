// What a snapshot holds of all that it should, for its summary.
#pragma once

#include <jansson.h>

#include "collector/store/flight/flight.h"

struct snapshot_wish {
	const struct flight_claim *cause; // Its pid is 0 if every process matters.
	uint64_t until_ns;
	json_t *summary;
};

// Sets "from_ns", "to_ns", "holds_cause" and "missing" in each summary. The hold is not empty.
struct error *snapshot_describe(const struct trace *origin, uint64_t window_ns,
				const struct flight_hold *hold, const struct snapshot_wish *wishes,
				size_t count);
// Of such a summary: what the flight recorder could not keep, in words. NULL if nothing; else to
// be freed.
char *snapshot_lack(const json_t *summary);
