// Chooses what to drop when the flight recorder is full. It changes nothing.
#pragma once

#include "collector/store/flight/flight.h"
#include "collector/store/flight/shares.h"

struct ring_entry {
	struct nettrace_segment segment;
	struct map shares;
};

struct ring {
	uint64_t max_size;
	ARRAY(struct ring_entry) entries; // Oldest first.
	ARRAY(struct flight_claim *) claims;
};

// Gives a segment, and appends the owners whose events should go from it. False if nobody holds
// enough to be worth that, and the oldest segment should go whole.
bool ring_choose(const struct ring *ring, size_t *index, struct id_list *owners);
