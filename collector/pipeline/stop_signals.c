#include "collector/pipeline/stop_signals.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

static void choose_signals(sigset_t *signals)
{
	sigaddset(signals, SIGINT);
	sigaddset(signals, SIGTERM);
	sigaddset(signals, SIGQUIT);
	struct sigaction hangup;
	// Not under nohup.
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_DFL)
		sigaddset(signals, SIGHUP);
}

struct error *stop_signals_init(struct stop_signals *stop, bool take_signals, bool stop_on_enter)
{
	sigset_t signals;
	sigemptyset(&signals);
	if (take_signals)
		choose_signals(&signals);
	pthread_sigmask(SIG_BLOCK, &signals, &stop->old_mask);
	stop->watches_input = stop_on_enter && isatty(STDIN_FILENO);
	stop->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	stop->request_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (stop->signal_fd < 0 || stop->request_fd < 0)
		return error_from_errno(errno, "preparing to be stopped");
	return NULL;
}

// The signals stay blocked: one that comes now must not change the exit code of a clean stop.
void stop_signals_deinit(struct stop_signals *stop)
{
	close_fd(&stop->signal_fd);
	close_fd(&stop->request_fd);
}

void stop_signals_request(struct stop_signals *stop)
{
	eventfd_write(stop->request_fd, 1);
}

static bool enter_was_pressed(struct stop_signals *stop)
{
	char typed[256];
	ssize_t size = read(STDIN_FILENO, typed, sizeof(typed));
	if (size <= 0) {
		struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
		// Ctrl-D leaves the terminal usable; a hang-up would be readable for ever.
		stop->watches_input = poll(&input, 1, 0) == 0;
		return false;
	}
	return memchr(typed, '\n', (size_t)size) || memchr(typed, '\r', (size_t)size);
}

enum stop_reason stop_signals_wait(struct stop_signals *stop, int other_fd, int timeout_ms)
{
	// Reading the terminal from the background would stop the whole collector.
	bool reads_input = stop->watches_input && tcgetpgrp(STDIN_FILENO) == getpgrp();
	struct pollfd fds[] = {
		{ stop->signal_fd, POLLIN, 0 },
		{ stop->request_fd, POLLIN, 0 },
		{ reads_input ? STDIN_FILENO : -1, POLLIN, 0 },
		{ other_fd, POLLIN, 0 },
	};
	if (poll(fds, ARRAY_SIZE(fds), timeout_ms) <= 0)
		return STOP_NONE;
	struct signalfd_siginfo signal;
	if (fds[0].revents && read(stop->signal_fd, &signal, sizeof(signal)) > 0)
		return STOP_SIGNAL;
	eventfd_t requests;
	if (fds[1].revents && eventfd_read(stop->request_fd, &requests) == 0)
		return STOP_REQUEST;
	return fds[2].revents && enter_was_pressed(stop) ? STOP_REQUEST : STOP_NONE;
}
