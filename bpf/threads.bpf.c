// Describes a thread from outside, without stopping it. The program runs in the collector's own
// read() of a task iterator, and touches no memory of the thread's, so it cannot wait for anything.
#include "bpf/threads.h"
#include "arch_barriers.h"
#include "bpf/sched/task_state.h"
#include "bpf/task_ids.h"
#include "bpf/user_stack.h"

#define FAIR_POLICIES (1 << 0 | 1 << 3 | 1 << 5) // SCHED_NORMAL, _BATCH and _IDLE

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct sched_entity___runs {
	__u64 sum_exec_runtime, prev_sum_exec_runtime;
};

struct task_struct___runs {
	int on_cpu;
	unsigned int policy;
	struct sched_entity___runs se;
	struct sched_info sched_info;
	unsigned long nvcsw, nivcsw;
};

#pragma clang attribute pop

// The collector sets these two before each read, which ends at the first thread from that id on.
__u32 wanted_tid;
bool wants_stack;
struct thread_sight sight;

static __always_inline bool is_fair(const struct task_struct___runs *task)
{
	return FAIR_POLICIES >> (BPF_CORE_READ(task, policy) & 31) & 1;
}

// On the scheduler's clock. Only its fair class keeps the length of the last run.
static __always_inline __u64 last_ran_ns(const struct task_struct___runs *task)
{
	__u64 run_ns = BPF_CORE_READ(task, se.sum_exec_runtime) -
		       BPF_CORE_READ(task, se.prev_sum_exec_runtime);
	return BPF_CORE_READ(task, sched_info.last_arrival) + (is_fair(task) ? run_ns : 0);
}

// No helper reads the scheduler's clock, but the collector's own thread is running by it.
static __always_inline __u64 waited_ns(const struct task_struct___runs *task)
{
	if (!bpf_core_field_exists(task->sched_info.last_arrival) || !is_fair(task) ||
	    !BPF_CORE_READ(task, sched_info.last_arrival))
		return 0;
	__u64 now = last_ran_ns((void *)bpf_get_current_task()), then = last_ran_ns(task);
	return now > then ? now - then : 1;
}

static __always_inline void describe_stack(struct task_struct *task)
{
	struct task_struct___stacks *owner = (void *)task;
	long size = bpf_get_task_stack(task, sight.kernel_frames, sizeof(sight.kernel_frames), 0);
	sight.kernel_frame_count = size > 0 ? (__u64)size / sizeof(__u64) : 0;
	sight.flags = has_user_stack(owner) ? read_user_registers(task, sight.registers) : 0;
	__u64 sp = sight.registers[STACK_SP];
	__u64 alternate = READ(owner, sas_ss_sp), alternate_size = READ(owner, sas_ss_size);
	sight.initial_sp = BPF_CORE_READ(owner, mm, start_stack);
	sight.stack_start = (sp - RED_ZONE) & -8;
	sight.stack_end = sp - alternate < alternate_size ? alternate + alternate_size
							  : stack_top(owner, sight.initial_sp, sp);
}

SEC("iter/task")
int look_at_thread(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task)
		return 0;
	__u32 tid = task_tid(task);
	if (tid < wanted_tid)
		return 0;
	const struct task_struct___runs *runs = (void *)task;
	sight.time_ns = bpf_ktime_get_ns();
	sight.pid = task_pid(task);
	sight.tid = tid;
	// In this order: a thread counts its switch before it ceases to be on the CPU.
	sight.on_cpu = bpf_core_field_exists(runs->on_cpu)
			       ? BPF_CORE_READ_BITFIELD_PROBED(runs, on_cpu)
			       : (__u64)task == bpf_get_current_task();
	order_loads();
	sight.switches = BPF_CORE_READ(runs, nvcsw) + BPF_CORE_READ(runs, nivcsw);
	order_loads();
	if (wants_stack && !sight.on_cpu) {
		sight.state = task->exit_state ? LEFT_DEAD : leaving_state(task, false);
		sight.waited_ns = waited_ns(runs);
		describe_stack(task);
	}
	bpf_seq_write(context->meta->seq, &tid, sizeof(tid));
	return 0;
}
