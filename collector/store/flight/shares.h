// Whose events fill a segment of the flight recorder, and the same segment without some of them.
// An owner is a .NET process, by its pid, or all other processes together.
#pragma once

#include "collector/store/nettrace_sink.h"

#define FLIGHT_OTHERS 0
// For the loss records of what was shed. A runtime's events and the kernel's are counted apart.
#define FLIGHT_LOSS_SOURCE "flight_recorder"
#define FLIGHT_KERNEL_LOSS_SOURCE "flight_recorder_kernel"
#define FLIGHT_LOSS_REASON "over_share"

// Shares are a map of bytes by owner. What no owner may shed, such as loss records, is in none.
static inline uint64_t shares_of(const struct map *shares, uint32_t owner)
{
	return MAP_NUMBER(map_get(shares, owner));
}

void shares_add(struct map *shares, uint32_t owner, uint64_t bytes);
// Writes the record to a segmented sink, and charges its owner with what that took.
struct error *shares_write(struct map *shares, const struct model *model, struct sink *writer,
			   const struct record *record);

struct thinned {
	struct buffer bytes;
	struct map shares;
	ARRAY(struct loss) losses; // The new ones.
};

// Writes the segment anew, with a loss record for each of `owners` in the place of its events.
// `earlier`, unless NULL, is the segment before, and goes into the result whole.
struct error *shares_thin(const struct trace *origin, const struct nettrace_segment *earlier,
			  const struct nettrace_segment *segment, const struct id_list *owners,
			  struct thinned *out);
void thinned_deinit(struct thinned *thinned);
