// Makes an artifact's HTML report in a process of its own, which runs `braid report`. It has limits
// on memory, CPU time and size, and whatever becomes of it, the agent goes on.
#pragma once

#include "nettrace/base/error.h"

#define PAGE_PROCESS_NAME "braid-page"
#define PAGE_PROCESS_ARGUMENT "--page-of=" // Followed by the path.

// Waits for it, and gives a file in memory. Fails with the code EFBIG at a limit, and EINVAL if
// the artifact cannot be read.
struct error *page_process_run(const char *path, bool (*abandoned)(void *context), void *context,
			       int *page_fd);
// In that process: takes on the limits, and enters the file's directory.
struct error *page_process_enter(char *path, char **file_name);
