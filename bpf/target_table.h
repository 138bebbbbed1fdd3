// Which processes are targets: a table that the programs and the collector both read and change.
#pragma once

#include <linux/types.h>

#define PID_LIMIT (4 * 1024 * 1024) // The kernel's own bound on pid_max.
// The pid and tid that stand for every task outside the collector's PID namespace.
#define STRANGER_ID PID_LIMIT

enum mark {
	MARK_TARGET = 1,
	MARK_SCHEDULING = 2, // Its switches and stalls are recorded.
};

#define MARK_BITS 2
#define MARK_MASK 3u
#define MARKS_PER_WORD 16

struct target_table {
	// The collector's PID namespace: its address in the kernel, and its depth.
	__u64 pid_namespace;
	__u32 pid_level;
	// By pid in that namespace. A mark outlives its process, so that the last switch is still
	// recorded; the fork that reuses the pid replaces it.
	__u32 marks[PID_LIMIT / MARKS_PER_WORD];
};

static inline __u32 mark_word(__u32 pid)
{
	__u32 index = pid / MARKS_PER_WORD;
	// Keeps the compiler from dropping a mask that the verifier needs.
	__asm__("" : "+r"(index));
	return index & (PID_LIMIT / MARKS_PER_WORD - 1);
}

static inline __u32 marks_of(const struct target_table *table, __u32 pid)
{
	if (pid >= PID_LIMIT)
		return 0;
	return table->marks[mark_word(pid)] >> (pid % MARKS_PER_WORD * MARK_BITS) & MARK_MASK;
}

static inline void marks_set(struct target_table *table, __u32 pid, __u32 marks)
{
	if (pid >= PID_LIMIT)
		return;
	__u32 *word = &table->marks[mark_word(pid)];
	__u32 shift = pid % MARKS_PER_WORD * MARK_BITS;
	__sync_fetch_and_or(word, marks << shift);
	__sync_fetch_and_and(word, ~((marks ^ MARK_MASK) << shift));
}
