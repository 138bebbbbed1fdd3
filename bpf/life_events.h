// Writing to the ring of life-cycle events.
#pragma once

#include "bpf/thread_track.h"

#define MAX_CGROUP_DEPTH 16

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} life_ring SEC(".maps");

__u64 life_lost SHARED;

static __always_inline void *life_reserve(__u64 size)
{
	void *event = bpf_ringbuf_reserve(&life_ring, size, 0);
	if (!event)
		__sync_fetch_and_add(&life_lost, 1);
	return event;
}

static __always_inline const struct cgroup *cgroup_parent(const struct cgroup *cgroup)
{
	return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

VERIFIED_ONCE_IF_ABLE int put_cgroup_names(struct life_details *details, __u64 address)
{
	const struct cgroup *cgroup = (const void *)address;
	if (!details)
		return 0;
	details->cgroup_size = 0;
	for (int i = 0; i < MAX_CGROUP_DEPTH && BPF_CORE_READ(cgroup, level) > 0; i++) {
		// Read back each time, so that the verifier has one case to check and not many.
		__u64 size = *(volatile __u32 *)&details->cgroup_size;
		if (size >= CGROUP_NAMES_SIZE)
			return 0;
		long added = bpf_probe_read_kernel_str(&details->cgroup[size], CGROUP_NAME_SIZE,
						       BPF_CORE_READ(cgroup, kn, name));
		if (added <= 0)
			return 0;
		details->cgroup_size = size + added;
		cgroup = cgroup_parent(cgroup);
	}
	return 0;
}
