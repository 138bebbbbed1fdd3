// The running task, and how to read any task. Each object is built a second time with
// FOR_LINUX_5_10, for kernels that give the running task only as a number.
#pragma once

#include "bpf/kernel_types.h"

#ifdef FOR_LINUX_5_10

#define current_task() ((struct task_struct *)bpf_get_current_task())
#define READ(pointer, member) BPF_CORE_READ(pointer, member)

#else

#define current_task() bpf_get_current_task_btf()
// A plain load, which is several times as fast as the helper's.
#define READ(pointer, member) ((pointer)->member)

#endif

// As a number, which the verifier does not take a typed pointer for. The instruction changes
// nothing but the verifier's view, and saves a helper's call.
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 address = (__u64)pointer;
	asm("%0 = le64 %0" : "+r"(address));
	return address;
}
