// What tells this machine, and this boot of it, from others.
#pragma once

#include "nettrace/base/util.h"

struct host_identity {
	char name[256], boot_id[40], architecture[65]; // Empty where unknown.
	uint64_t pid_namespace; // The inode of ours; 0 if unknown.
	uint32_t cpu_count; // Counting those that are offline.
};

void host_identify(struct host_identity *host);
