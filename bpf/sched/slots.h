// Writes to this CPU's ring of slots, and names the tasks that those refer to. Interrupts are off.
#pragma once

#include "arch_barriers.h"
#include "bpf/own_time.h"
#include "bpf/thread_track.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct sched_slot);
} sched_slots SEC(".maps");

// The CPU that a program runs on.
struct here {
	const struct target_table *table;
	struct cpu_state *state;
	__u32 cpu;
	__u64 now;
};

// Leaves the time for later, since most runs need none.
static __always_inline bool here_init(struct here *here)
{
	here->table = target_table_get();
	here->cpu = bpf_get_smp_processor_id();
	here->state = state_of(here->cpu);
	return here->table && here->state;
}

static __always_inline struct sched_slot *slot_reserve(const struct here *here, __u32 kind,
						       __u32 pid, __u32 tid)
{
	struct cpu_state *state = here->state;
	// No CPU lets the slot's stores pass this load, since they depend on the branch.
	if (state->head - *(volatile __u64 *)&state->tail >= state->ring.count) {
		state->lost++;
		return NULL;
	}
	__u32 index = state->ring.first + (state->head & (state->ring.count - 1));
	struct sched_slot *slot = bpf_map_lookup_elem(&sched_slots, &index);
	if (slot) {
		slot->time_ns = here->now;
		slot->kind = kind;
		slot->pid = pid;
		slot->tid = tid;
	}
	return slot;
}

static __always_inline void slot_submit(const struct here *here)
{
	store_release(&here->state->head, here->state->head + 1);
}

static __always_inline bool name_task(const struct here *here, const struct task_struct *task,
				      __u32 kind, __u32 pid, __u32 tid)
{
	__u64 name[2];
#ifdef FOR_LINUX_5_10
	bpf_core_read(name, sizeof(name), &task->comm);
#else
	__builtin_memcpy(name, task->comm, sizeof(name));
#endif
	__u64 start_ns = READ(task, start_time);
	__u32 hash = (name[0] + name[1] * 31) * 0x9e3779b97f4a7c15ull >> 32;
	struct named_task *named = &named_tasks[tid % NAMED_COUNT];
	if (named->tid == tid && named->name_hash == hash && named->start_ns == start_ns)
		return true;
	struct sched_slot *slot = slot_reserve(here, kind, pid, tid);
	if (!slot)
		return false;
	__builtin_memcpy(slot->bystander.name, name, sizeof(name));
	slot->bystander.start_ns = start_ns;
	slot_submit(here);
	*named = (struct named_task){ tid, hash, start_ns };
	return true;
}

static __noinline __u32 introduce_any(const struct here *here, struct task_struct *task, __u32 pid)
{
	if (!pid)
		return STRANGER_ID;
	__u32 tid = lasting_tid(task);
	if (!marks_of(here->table, pid) &&
	    name_task(here, READ(task, group_leader), SLOT_BYSTANDER_PROCESS, pid, pid) &&
	    tid != pid)
		name_task(here, task, SLOT_BYSTANDER_THREAD, pid, tid);
	return tid;
}

// The tid by which a record refers to any task. A bystander is named first. The usual cases are
// inline, since with return thunks (a Spectre mitigation) every return is mispredicted.
static __always_inline __u32 introduce(const struct here *here, struct task_struct *task, __u32 pid)
{
	__u32 kernel_tid = READ(task, pid);
	if (!kernel_tid || (!own_namespace.level && marks_of(here->table, pid)))
		return kernel_tid;
	return introduce_any(here, task, pid);
}
