// What /proc says about processes. Any thread. A process may vanish at any moment, so most
// functions only say whether they could read, and leave the cause in errno.
#pragma once

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

#define PROCFS_MAX_SIZE (4 * MIB)

// Replaces the contents of `out` with a small file of /proc or /sys, cut at that size.
PRINTF_LIKE(2) bool procfs_read(struct buffer *out, const char *path_format, ...);
// The number after a key that starts a line, as in "VmLib:  12 kB" or "nr_periods 7".
bool procfs_keyed_number(const char *text, const char *key, uint64_t *number);
// Fails unless /proc shows the collector's own PID namespace.
struct error *procfs_check(void);

struct process_stat {
	char name[64];
	char state; // 'R', 'S', 'D', 'T', 'Z', ...
	bool kernel_thread;
	bool dead; // Nothing of it runs any more, though it may not have been waited for.
	uint32_t parent_pid, thread_count;
	uint64_t code_start, stack_start; // The stack is 0 if we may not see it.
	uint64_t faults; // Minor and major.
	uint64_t start_ticks; // With the pid, the identity of a process.
};

bool procfs_stat(uint32_t pid, struct process_stat *stat);
bool procfs_parse_stat(const char *text, struct process_stat *stat);
// The text of /proc/PID/syscall. False for a thread that is running.
bool procfs_parse_syscall(const char *text, uint64_t *sp, uint64_t *pc);
// Tells a process from others that had its pid. 0 if it is gone or dead.
uint64_t procfs_identity(uint32_t pid);
// A start on the trace's clock, to within a tick; 1 if a suspend of the machine hides it.
uint64_t procfs_start_ns(uint64_t start_ticks);

struct task_status {
	char name[64];
	uint32_t pid; // Of the process that the thread belongs to.
	uint32_t local_id; // The thread's id in its own PID namespace.
	uint32_t uid, gid; // Effective, as the collector's user namespace sees them.
	uint64_t library_bytes; // Executable memory other than the program's own.
};

// Takes a pid or a tid.
bool procfs_status(uint32_t id, struct task_status *status);
// Several times cheaper than the status. Replaces the contents of `name`.
bool procfs_thread_name(uint32_t pid, uint32_t tid, struct buffer *name);

// These append to the list; release it with array_deinit.
bool procfs_processes(struct id_list *pids);
bool procfs_threads(uint32_t pid, struct id_list *tids);
bool procfs_threads_named(uint32_t pid, const char *name, struct id_list *tids);
