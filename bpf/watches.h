// For BPF programs: a process's watch.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/watch_table.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, WATCH_COUNT);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct process_watch));
} watches SEC(".maps");

// NULL if it has none.
static __always_inline struct process_watch *watch_of(__u32 pid, __u32 marks)
{
	__u32 steps = marks >> MARK_WATCH_SHIFT;
	if (!steps)
		return NULL;
	__u32 index = watch_index(pid, steps);
	return bpf_map_lookup_elem(&watches, &index);
}
