// Learns from the recording's own records how much each process gives to record. It goes by the
// trace's time and by what the trace says is left out, so a lag does not mislead it.
#pragma once

#include "collector/model/model.h"
#include "collector/pipeline/budget/policy.h"

struct tally {
	uint64_t count, recorded, stacks, frames;
	uint64_t open_ns, since_ns; // The time in which they were being recorded.
	struct detail detail;
};

struct metered {
	struct spender spender;
	uint32_t pid;
	uint64_t serial;
	struct tally tallies[DETAIL_SUBJECTS];

	// The caller's.
	uint64_t cpu_ns;
	enum detail_level switches;
	uint32_t sample_stride;
};

// All zeros but the first two is a new one.
struct meter {
	const struct model *model;
	uint64_t read_ns;
	struct map processes; // By pid.
	struct metered *last;
	struct id_list last_on_cpu; // The pid of the target that was last switched in.
};

void meter_deinit(struct meter *meter);
void meter_write(struct meter *meter, const struct record *record);
// Sets the rates of every spender from the records up to that time, and forgets the dead.
void meter_read(struct meter *meter, uint64_t time_ns);
