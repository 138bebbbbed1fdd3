// Notices that a path has come to lead to another file by way of a symbolic link, which is how the
// kubelet changes a ConfigMap's files: whole, and at once. A file that is edited in place may be
// half written, so that counts as no change.
#pragma once

#include <stdbool.h>

struct file_link {
	const char *path;
	char *target; // NULL if the path has no link; empty while it leads nowhere.
};

// Call it before the file is first read. It borrows the path.
void file_link_init(struct file_link *link, const char *path);
void file_link_deinit(struct file_link *link);
// True once for each change. Touches no file if the path had no link at the start.
bool file_link_moved(struct file_link *link);
