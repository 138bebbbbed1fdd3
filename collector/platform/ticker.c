#include "collector/platform/ticker.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "collector/platform/thread.h"

// However often `ready_fd` becomes readable, rounds are at least this far apart.
#define REST_NS (2 * NS_PER_MS)

static void wait_for(struct pollfd *fds, nfds_t count, uint64_t ns)
{
	struct timespec timeout = { (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
	ppoll(fds, count, &timeout, NULL);
}

static void *run(void *context)
{
	struct ticker *ticker = context;
	struct pollfd fds[] = { { ticker->wake_fd, POLLIN, 0 }, { ticker->ready_fd, POLLIN, 0 } };
	while (!ticker->stopping) {
		uint64_t interval_ns = ticker->round(ticker->context);
		bool rests = fds[1].revents;
		if (rests)
			wait_for(fds, 1, REST_NS);
		wait_for(fds, ARRAY_SIZE(fds), sub_or_zero(interval_ns, rests ? REST_NS : 0));
	}
	return NULL;
}

struct error *ticker_start(struct ticker *ticker, const char *name)
{
	ticker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (ticker->wake_fd < 0)
		return error_from_errno(errno, "starting the thread %s", name);
	struct error *err = thread_start(&ticker->thread, name, run, ticker);
	if (err)
		close_fd(&ticker->wake_fd);
	ticker->running = !err;
	return err;
}

void ticker_stop(struct ticker *ticker)
{
	if (!ticker->running)
		return;
	ticker->stopping = true;
	eventfd_write(ticker->wake_fd, 1);
	pthread_join(ticker->thread, NULL);
	close_fd(&ticker->wake_fd);
	ticker->running = false;
}
