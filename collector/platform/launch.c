#include "collector/platform/launch.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/base/memory.h"

#define NOT_STARTED_EXIT_CODE 125
#define TERMINATION_WAIT_NS (5 * NS_PER_S)

struct launch {
	pid_t pid;
	int gate, end_fd;
	const char *program;
};

// One byte through the gate lets the child go on; it answers only if its exec fails.
static _Noreturn void run_child(const struct launch_options *options, int gate)
{
	char go;
	if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
		signal(SIGPIPE, SIG_DFL);
		signal(SIGXFSZ, SIG_DFL);
		sigprocmask(SIG_SETMASK, options->signal_mask, NULL);
		if (options->output_to_stderr)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		if (options->environment)
			putenv((char *)options->environment);
		execvp(options->command[0], options->command);
		int code = errno;
		(void)!write(gate, &code, sizeof(code));
	}
	_exit(NOT_STARTED_EXIT_CODE);
}

struct error *launch_create(const struct launch_options *options, struct launch **out)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_from_errno(errno, "launching %s", options->command[0]);
	scoped_fd int gate = ends[0];
	scoped_fd int child_gate = ends[1];
	// An inherited SIG_IGN would have the kernel discard the exit code.
	signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();
	if (pid < 0)
		return error_from_errno(errno, "launching %s", options->command[0]);
	if (pid == 0) {
		close_fd(&gate);
		run_child(options, child_gate);
	}
	*out = must_new(struct launch);
	**out = (struct launch){
		.pid = pid,
		.gate = take_fd(&gate),
		.end_fd = (int)syscall(SYS_pidfd_open, pid, 0),
		.program = options->command[0],
	};
	return NULL;
}

struct error *launch_release(struct launch *launch)
{
	scoped_fd int gate = take_fd(&launch->gate);
	if (send(gate, "", 1, MSG_NOSIGNAL) < 0)
		return error_from_errno(errno, "launching %s", launch->program);
	int code;
	if (TEMP_FAILURE_RETRY(read(gate, &code, sizeof(code))) == sizeof(code))
		return error_from_errno(code, "launching %s", launch->program);
	return NULL;
}

uint32_t launch_pid(const struct launch *launch)
{
	return (uint32_t)launch->pid;
}

int launch_end_fd(const struct launch *launch)
{
	return launch->end_fd;
}

bool launch_has_ended(struct launch *launch, int *exit_code)
{
	siginfo_t info = { 0 };
	if (waitid(P_PID, (id_t)launch->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 ||
	    !info.si_pid)
		return false;
	*exit_code = info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
	return true;
}

void launch_destroy(struct launch *launch)
{
	if (!launch)
		return;
	// A child that is still held has our signal mask, and leaves when the gate closes.
	close_fd(&launch->gate);
	kill(launch->pid, SIGTERM);
	uint64_t deadline_ns = clock_now_ns() + TERMINATION_WAIT_NS;
	while (waitpid(launch->pid, NULL, WNOHANG) == 0) {
		if (clock_now_ns() > deadline_ns) {
			log_warning("%s (pid %d) was sent SIGTERM, and still runs", launch->program,
				    launch->pid);
			break;
		}
		clock_sleep_ns(2 * NS_PER_MS);
	}
	close_fd(&launch->end_fd);
	free(launch);
}
