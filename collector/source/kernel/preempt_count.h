// What the collector finds out for bpf/arch/x86_64/arch_registers.h.
#pragma once

#include "bpf/kernel_events.h"

struct btf;

struct preempt_count_place kernel_find_preempt_count(const struct btf *types);
