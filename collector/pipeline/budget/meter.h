// Learns how much each process gives to record: of the kernel's records from the trace itself, and
// of a runtime's from their source, since a storm of those cannot wait for the merge.
#pragma once

#include "collector/model/model.h"
#include "collector/pipeline/budget/policy.h"
#include "collector/source/dotnet/source.h"

struct tally {
	uint64_t count, recorded;
	enum detail_level level; // When the counting began.
};

struct metered {
	struct spender spender;
	uint32_t pid;
	uint64_t serial;
	struct tally switches, samples;
	struct frequent_reading reading; // The last one.

	// The caller's.
	uint64_t cpu_ns;
	enum detail_level switch_level;
	uint32_t sample_stride;
	bool in_storm;
};

// All zeros but the first two is a new one.
struct meter {
	const struct model *model;
	uint64_t position_ns, elapsed_ns;
	struct map processes; // By pid.
	struct metered *last;
	struct id_list last_on_cpu; // The pid of the target that was last switched in.
};

void meter_deinit(struct meter *meter);
void meter_write(struct meter *meter, const struct record *record);
// Sets the rates of every spender, and forgets the dead. The records have reached `position_ns`,
// and `elapsed_ns` have passed since the last call.
void meter_read(struct meter *meter, struct dotnet_source *dotnet, uint64_t position_ns,
		uint64_t elapsed_ns);
