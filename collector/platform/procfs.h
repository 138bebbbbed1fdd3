// What /proc says about processes. Any thread. A process may vanish at any moment, so most
// functions only say whether they could read, and leave the cause in errno. It is ETIMEDOUT for a
// mount or a process's memory that does not answer: see target_file.h.
#pragma once

#include <sys/types.h>

#include "collector/base/memory.h"
#include "nettrace/base/error.h"

// Replaces the contents of `out` with a small file of /proc or /sys, cut at 4 MiB.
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
	uint64_t start_ticks; // With the pid, the identity of a process.
};

bool procfs_stat(uint32_t pid, struct process_stat *stat);
bool procfs_parse_stat(const char *text, struct process_stat *stat);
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

// Replaces the contents of `out` with the arguments, separated by NULs.
bool procfs_arguments(uint32_t pid, struct buffer *out);
// The arguments with spaces between them, or NULL. Free these results with free().
char *procfs_command_line(uint32_t pid);
// The same from arguments that are separated by NULs.
char *procfs_join_arguments(struct span arguments);
// One variable of the environment that the process started with, or NULL.
char *procfs_environment_value(uint32_t pid, const char *name);

// These append to the list; release it with array_deinit.
bool procfs_processes(struct id_list *pids);
bool procfs_threads(uint32_t pid, struct id_list *tids);

struct procfs_mapping {
	uint64_t start, end, file_offset;
	uint64_t device, inode;
	bool executable;
	const char *path; // As /proc shows it, with any " (deleted)"; "" for anonymous memory.
};

typedef void procfs_mapping_visitor(void *context, const struct procfs_mapping *mapping);
// Visits every mapping, in the order of addresses.
bool procfs_mappings(uint32_t pid, procfs_mapping_visitor *visit, void *context);
bool procfs_parse_mapping(const char *line, struct procfs_mapping *mapping);

// These return a descriptor, or -1 with errno set.
// The process's root directory, as O_PATH. It stays usable after the process has gone.
int procfs_open_root(uint32_t pid);
// An O_PATH descriptor for a path in which no link or ".." leaves that root. It fails with EINVAL
// unless the file is of `type`: S_IFREG, S_IFDIR or S_IFSOCK. Reach a socket through
// /proc/self/fd/N.
int procfs_resolve_in_root(int root_fd, const char *path, mode_t type);
// The same, as target_file_open gives it; S_IFREG or S_IFDIR. A FIFO or a device is never opened.
int procfs_open_in_root(int root_fd, const char *path, mode_t type);
