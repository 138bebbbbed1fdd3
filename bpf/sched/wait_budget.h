// Which waits get their stack. Under long-waits that is rationed, for each process and for all
// together. The more of a budget is spent, the longer a wait must be, so a flood of short waits
// leaves room for the long ones.
#pragma once

#include "bpf/budget.h"
#include "bpf/stacks.h"
#include "bpf/thread_track.h"

#define LONG_WAIT_NS MS
// A fast disk answers in a tenth of that, and yet such waits add up.
#define WEIGHT_OF_STORAGE 16
#define PROCESS_STACK_COST_NS (1000 * MS / 250)
#define MACHINE_STACK_COST_NS (1000 * MS / 2000)
// The least length doubles after so many stacks ahead of the rate, and so often; then none is
// taken.
#define STACKS_PER_DOUBLING 32
#define DOUBLINGS 8
#define PROCESS_BUDGETS 1021

static __u64 machine_paid_ns, process_paid_ns[PROCESS_BUDGETS];

static __always_inline bool budget_allows(__u64 paid_ns, __u64 cost_ns, __u64 now, __u64 blocked_ns)
{
	__u64 doublings = paid_ns > now ? (paid_ns - now) / (cost_ns * STACKS_PER_DOUBLING) : 0;
	return doublings < DOUBLINGS && blocked_ns >= LONG_WAIT_NS << doublings;
}

static __always_inline bool wait_gets_stack(const struct stack_switch *wait, bool for_storage)
{
	if (wait->off_ns >= settings.min_wait_ns)
		return true;
	if (!settings.long_waits || wait->off_ns < wait->ready_ns)
		return false;
	__u64 blocked_ns = (wait->off_ns - wait->ready_ns) * (for_storage ? WEIGHT_OF_STORAGE : 1);
	if (blocked_ns < LONG_WAIT_NS)
		return false;
	__u64 now = wait->time_ns;
	__u64 index = wait->pid % PROCESS_BUDGETS;
	barrier_var(index);
	if (index >= PROCESS_BUDGETS ||
	    !budget_allows(process_paid_ns[index], PROCESS_STACK_COST_NS, now, blocked_ns) ||
	    !budget_allows(machine_paid_ns, MACHINE_STACK_COST_NS, now, blocked_ns))
		return false;
	budget_spend(&process_paid_ns[index], PROCESS_STACK_COST_NS, now);
	budget_spend(&machine_paid_ns, MACHINE_STACK_COST_NS, now);
	return true;
}
