#include "collector/kubernetes/event_limit.h"

void event_limit_deinit(struct event_limit *limit)
{
	array_deinit_freeing_member(&limit->pods, uid);
}

bool event_limit_admit(struct event_limit *limit, const char *pod_uid, uint64_t now_ns)
{
	array_take_each(rested, &limit->pods, rested->full_ns <= now_ns)
		free(rested->uid);
	struct pod_allowance *pod = array_find(one, &limit->pods, strcmp(one->uid, pod_uid) == 0);
	uint64_t pod_full_ns = (pod ? pod->full_ns : now_ns) + EVENT_POD_INTERVAL_NS;
	uint64_t node_full_ns = max_u64(limit->node_full_ns, now_ns) + EVENT_NODE_INTERVAL_NS;
	if (pod_full_ns - now_ns > EVENT_POD_BURST * EVENT_POD_INTERVAL_NS ||
	    node_full_ns - now_ns > EVENT_NODE_BURST * EVENT_NODE_INTERVAL_NS)
		return false;
	if (!pod) {
		pod = array_add(&limit->pods);
		pod->uid = must_strdup(pod_uid);
	}
	pod->full_ns = pod_full_ns;
	limit->node_full_ns = node_full_ns;
	return true;
}
