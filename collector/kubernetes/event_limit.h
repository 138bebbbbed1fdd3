// How many Events a node may make, since each is a write to the cluster's etcd. Not thread-safe.
#pragma once

#include "collector/base/memory.h"

#define EVENT_POD_BURST 10
#define EVENT_POD_INTERVAL_NS (60 * NS_PER_S)
#define EVENT_NODE_BURST 50
#define EVENT_NODE_INTERVAL_NS (10 * NS_PER_S)

// All zeros is one that has admitted none. Each allowance is kept as the time when it is full
// again.
struct event_limit {
	uint64_t node_full_ns;
	ARRAY(struct pod_allowance {
		char *uid;
		uint64_t full_ns;
	})
	pods;
};

void event_limit_deinit(struct event_limit *limit);
bool event_limit_admit(struct event_limit *limit, const char *pod_uid, uint64_t now_ns);
