// The life cycle as /proc shows it: for what ran before we listened, for what no event reports,
// and for everything when events are not to be had.
#pragma once

#include "collector/source/kernel/lifecycle/table.h"

// Tells of a tracked process, with its threads and mappings. False if it is gone.
bool lifecycle_adopt(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns,
		     enum process_reason reason);
// Tells of its command line and cgroup.
void lifecycle_read_details(struct lifecycle_table *table, struct tracked *process,
			    uint64_t time_ns);
// Finds unloaded modules, and for a stale process every other change. May free the process.
void lifecycle_look(struct lifecycle_table *table, struct tracked *process, uint64_t time_ns);
