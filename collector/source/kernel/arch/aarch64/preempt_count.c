#include "collector/source/kernel/types.h"

#include <bpf/btf.h>

// The count is in the task, and has always had 64 bits. Its bits moved to make room for counting
// how often interrupts are disabled, which came with this variable.
struct preempt_count_place kernel_find_preempt_count(const struct btf *types)
{
	return (struct preempt_count_place){
		.wide = btf__find_by_name_kind(types, "local_interrupt_disable_state",
					       BTF_KIND_VAR) > 0,
	};
}
