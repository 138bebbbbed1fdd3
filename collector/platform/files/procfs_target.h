// The parts of /proc that reach into a process's memory or its root, either of which may hang.
// As in procfs.h, but errno is ETIMEDOUT for what does not answer: see target_file.h.
#pragma once

#include <sys/types.h>

#include "collector/platform/procfs.h"
#include "collector/record/builtin.h"

// Replaces the contents of `out` with the arguments, separated by NULs.
bool procfs_arguments(uint32_t pid, struct buffer *out);
// The arguments with spaces between them, or NULL. Free these results with free().
char *procfs_command_line(uint32_t pid);
// The same from arguments that are separated by NULs.
char *procfs_join_arguments(struct span arguments);
// One variable of the environment that the process started with, or NULL.
char *procfs_environment_value(uint32_t pid, const char *name);

typedef void procfs_line_visitor(void *context, const char *line);
// Visits the lines of a file such as "smaps".
bool procfs_lines(uint32_t pid, const char *name, procfs_line_visitor *visit, void *context);

struct procfs_mapping {
	uint64_t start, end, file_offset;
	uint64_t device, inode;
	bool accessible, executable;
	const char *path; // As /proc shows it, with any " (deleted)"; "" for anonymous memory.
};

typedef void procfs_mapping_visitor(void *context, const struct procfs_mapping *mapping);
// Visits every mapping, in the order of addresses.
bool procfs_mappings(uint32_t pid, procfs_mapping_visitor *visit, void *context);
bool procfs_parse_mapping(const char *line, struct procfs_mapping *mapping);
struct mapping_info procfs_mapping_info(const struct procfs_mapping *mapping); // Borrows the path.

// These return a descriptor, or -1 with errno set.
// A file of /proc/PID, such as "mem", for reading.
int procfs_open(uint32_t pid, const char *name);
// The process's root directory, as O_PATH. It stays usable after the process has gone.
int procfs_open_root(uint32_t pid);
// An O_PATH descriptor for a path in which no link or ".." leaves that root. It fails with EINVAL
// unless the file is of `type`: S_IFREG, S_IFDIR or S_IFSOCK. Reach a socket through
// /proc/self/fd/N.
int procfs_resolve_in_root(int root_fd, const char *path, mode_t type);
// The same, as target_file_open gives it; S_IFREG or S_IFDIR. A FIFO or a device is never opened.
int procfs_open_in_root(int root_fd, const char *path, mode_t type);
