// Makes the model forget processes and threads whose ends no source reports: those that were named
// only for having held a CPU, and former targets. Likewise cgroups. Over months they would fill the
// memory. Pipeline thread only.
#pragma once

#include "collector/model/model.h"

struct departed {
	uint32_t pid, tid; // The tid is 0 for a whole process.
	uint64_t serial;
};

// All zeros to begin with.
struct bystanders {
	ARRAY(struct departed) departed;
	uint64_t due_ns;
};

// Every few seconds, finds who is gone at `now_ns`. They are ended at the next sweep, by when the
// model, which is at `position_ns`, has had all their records.
void bystanders_sweep(struct bystanders *bystanders, struct model *model, uint64_t position_ns,
		      uint64_t now_ns);
void bystanders_deinit(struct bystanders *bystanders);
