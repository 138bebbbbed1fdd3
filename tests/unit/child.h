// A child process that runs only when it is told to.
#pragma once

#include <stdint.h>

struct child {
	uint32_t pid;
	int socket_fd;
};

struct child child_start(void (*step)(void));
// Has it call `step` once, and waits until its first thread sleeps again.
void child_step(const struct child *child);
void child_end(struct child *child);
