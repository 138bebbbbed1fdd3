// arm64 reorders loads and stores, and BPF has no fence. These are made of what the kernel compiles
// to one. Emulation does not reorder, so no test would notice a mistake here.
#pragma once

#include "bpf/kernel_types.h"

// Always empty. It exists for the locks of its buckets, over which the CPUs are spread.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, __u32);
	__type(value, __u32);
} fences SEC(".maps");

// Only with interrupts off.
static __always_inline void store_release(__u64 *place, __u64 value)
{
#ifdef FOR_LINUX_5_10
	// Each call takes and drops a lock. The first unlock (stlrb) stays after all earlier stores
	// and before the second lock (casa or ldaxr), which stays before all later ones.
	__u32 cpu = bpf_get_smp_processor_id();
	bpf_map_delete_elem(&fences, &cpu);
	bpf_map_delete_elem(&fences, &cpu);
	*(volatile __u64 *)place = value;
#else
	// BPF's exchange, which Linux compiles from 5.18 on: to swpal, or to stlxr and dmb ish.
	__atomic_exchange_n(place, value, __ATOMIC_SEQ_CST);
#endif
}

// The clock is read under a sequence count, whose check begins with dmb ishld.
static __always_inline void order_loads(void)
{
	bpf_ktime_get_ns();
}
