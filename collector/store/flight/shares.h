// Whose events fill a segment of the flight recorder, and the same segment without some of them.
// An owner is a .NET process, by its pid, or all other processes together.
#pragma once

#include "collector/store/nettrace_sink.h"

#define FLIGHT_OTHERS 0
// Of the loss records that stand for what was shed. A runtime's events are counted by themselves.
#define FLIGHT_LOSS_SOURCE "flight_recorder"
#define FLIGHT_KERNEL_LOSS_SOURCE "flight_recorder_kernel"
#define FLIGHT_LOSS_REASON "over_share"

// Bytes, by owner. What no owner may shed, such as loss records, is in none.
struct shares {
	struct map bytes;
};

static inline uint64_t shares_of(const struct shares *shares, uint32_t owner)
{
	return MAP_NUMBER(map_get(&shares->bytes, owner));
}

void shares_add(struct shares *shares, uint32_t owner, uint64_t bytes);
void shares_deinit(struct shares *shares);
// Writes the record to a segmented sink, and charges its owner with what that took.
struct error *shares_write(struct shares *shares, const struct model *model, struct sink *writer,
			   const struct record *record);

struct thinned {
	struct buffer bytes;
	struct shares shares;
	ARRAY(struct loss) losses; // The new ones.
};

// Writes the segment anew, with a loss record for each of `owners` in the place of its events.
// `earlier`, unless NULL, is the segment before, and goes into the result whole.
struct error *shares_thin(const struct trace *origin, const struct nettrace_segment *earlier,
			  const struct nettrace_segment *segment, const struct id_list *owners,
			  struct thinned *out);
void thinned_deinit(struct thinned *thinned);
