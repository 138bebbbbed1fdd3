// Where a replay's CPU time and memory go.
#pragma once

#include <stdint.h>

// The pipeline's thread goes from one of these to the next for each record, too fast to read a
// clock. So a timer looks which it is in.
enum stage {
	STAGE_MERGER,
	STAGE_MODEL,
	STAGE_ANALYSES,
	STAGE_STORE,
	STAGE_COUNT,
	STAGE_NONE = STAGE_COUNT,
};

extern volatile enum stage meter_stage;

// These two are for the pipeline's thread. `ns` gets the CPU time between them added, by stage.
void meter_start(void);
void meter_stop(double ns[STAGE_COUNT]);

uint64_t meter_children_cpu_ns(void); // Of those that live: the file proxies.
uint64_t meter_resident_bytes(void);
