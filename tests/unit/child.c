#include "tests/unit/child.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "collector/base/clock.h"
#include "collector/platform/procfs.h"

struct child child_start(void (*step)(void))
{
	int ends[2];
	pid_t pid = socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 ? -1 : fork();
	if (pid < 0)
		abort();
	close(ends[!!pid]);
	if (pid)
		return (struct child){ (uint32_t)pid, ends[0] };
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (char byte; read(ends[1], &byte, 1) == 1;) {
		step();
		if (write(ends[1], &byte, 1) != 1)
			break;
	}
	_exit(0);
}

void child_step(const struct child *child)
{
	char byte = 0;
	if (write(child->socket_fd, &byte, 1) != 1 || read(child->socket_fd, &byte, 1) != 1)
		abort();
	for (struct process_stat stat; procfs_stat(child->pid, &stat) && stat.state != 'S';)
		clock_sleep_ns(NS_PER_MS);
}

void child_end(struct child *child)
{
	kill((pid_t)child->pid, SIGKILL);
	waitpid((pid_t)child->pid, NULL, 0);
	close_fd(&child->socket_fd);
}
