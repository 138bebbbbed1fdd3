// Which processes are targets: a table that the programs and the collector both read and change.
#pragma once

#include <linux/types.h>

#define PID_LIMIT (4 * 1024 * 1024) // The kernel's own bound on pid_max.
// The pid and tid that stand for every task outside the collector's PID namespace.
#define STRANGER_ID PID_LIMIT

enum mark {
	MARK_TARGET = 1,
	MARK_SCHEDULING = 2, // Its switches and stalls are recorded.
	// The other bits lead to its watch: see watch_table.h.
};

// The collector's PID namespace: its address in the kernel, and its depth.
struct own_namespace {
	__u64 address;
	__u32 level;
};

// A byte for each pid, since Linux 5.10 has no atomic operation on bits. It allows no larger value.
struct target_table {
	// By pid in the collector's namespace. A mark outlives its process, so that the last switch
	// is still recorded; the fork that reuses the pid replaces it.
	__u8 marks[PID_LIMIT];
};

static inline __u32 mark_index(__u32 pid)
{
	// Keeps the compiler from dropping a mask that the verifier needs.
	__asm__("" : "+r"(pid));
	return pid & (PID_LIMIT - 1);
}

static inline __u32 marks_of(const struct target_table *table, __u32 pid)
{
#ifdef __bpf__
	return pid < PID_LIMIT ? table->marks[mark_index(pid)] : 0;
#else
	return pid < PID_LIMIT ? __atomic_load_n(&table->marks[pid], __ATOMIC_RELAXED) : 0;
#endif
}

static inline void marks_set(struct target_table *table, __u32 pid, __u32 marks)
{
	if (pid >= PID_LIMIT)
		return;
#ifdef __bpf__
	table->marks[mark_index(pid)] = marks;
#else
	__atomic_store_n(&table->marks[pid], marks, __ATOMIC_RELAXED);
#endif
}

// Does nothing to a process that is no target.
static inline void marks_add_scheduling(struct target_table *table, __u32 pid)
{
	__u32 marks = marks_of(table, pid);
	if (marks && !(marks & MARK_SCHEDULING))
		marks_set(table, pid, marks | MARK_SCHEDULING);
}
