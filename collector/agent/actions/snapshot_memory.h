// What a snapshot shows of one process's memory, for its summary.
#pragma once

#include "collector/store/flight/flight.h"

// The object of `braid memory --json`, indented for the summary, or NULL if there is no reading.
// Unlike the findings it covers all of the snapshot, since memory grows slowly.
struct error *snapshot_describe_memory(const struct trace *origin, const struct flight_hold *hold,
				       const struct flight_claim *cause, char **json_text);
