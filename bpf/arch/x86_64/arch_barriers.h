// x86-64 keeps stores in order, and loads too, so only the compiler needs holding back.
#pragma once

#include "bpf/kernel_types.h"

static __always_inline void store_release(__u64 *place, __u64 value)
{
	asm volatile("" ::: "memory");
	*(volatile __u64 *)place = value;
}

static __always_inline void order_loads(void)
{
	asm volatile("" ::: "memory");
}
