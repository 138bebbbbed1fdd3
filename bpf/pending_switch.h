// The slot through which the scheduler's program hands a switch to stacks.bpf.c.
#pragma once

#include "bpf/kernel_types.h"
#include "bpf/stacks.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_switch);
} pending_switch SEC(".maps");
