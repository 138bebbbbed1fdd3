#include "collector/diagnostics/ports/port_endpoint.h"

#include <poll.h>

#include "collector/base/clock.h"
#include "collector/base/lock.h"

#define FORGET_AFTER_NS (10 * NS_PER_S)

static struct error *take_connection(struct ipc_endpoint *base, uint64_t deadline_ns, int *fd)
{
	struct port_endpoint *endpoint = CONTAINER_OF(base, struct port_endpoint, base);
	SCOPED_LOCK(&endpoint->lock);
	while (endpoint->idle_fd < 0) {
		if (endpoint->gone)
			return error_from_errno(ESRCH, "waiting for the runtime to connect again");
		uint64_t slice_ns = (uint64_t)ipc_wait_slice_ms(base, deadline_ns) * NS_PER_MS;
		if (!slice_ns)
			return ipc_timed_out();
		lock_wait_until(&endpoint->changed, &endpoint->lock, clock_now_ns() + slice_ns);
	}
	*fd = take_fd(&endpoint->idle_fd);
	endpoint->idle_since_ns = clock_now_ns();
	return NULL;
}

static void destroy(struct ipc_endpoint *base)
{
	struct port_endpoint *endpoint = CONTAINER_OF(base, struct port_endpoint, base);
	close_fd(&endpoint->idle_fd);
	pthread_cond_destroy(&endpoint->changed);
	pthread_mutex_destroy(&endpoint->lock);
	free(endpoint);
}

struct port_endpoint *port_endpoint_create(const struct port_peer *peer)
{
	return must_make(struct port_endpoint,
			 .base = { peer->pid, take_connection, destroy, .references = 1 },
			 .peer = *peer, .lock = PTHREAD_MUTEX_INITIALIZER,
			 .changed = PTHREAD_COND_INITIALIZER, .idle_fd = -1);
}

void port_endpoint_supply(struct port_endpoint *endpoint, int fd)
{
	SCOPED_LOCK(&endpoint->lock);
	close_fd(&endpoint->idle_fd);
	endpoint->idle_fd = fd;
	pthread_cond_broadcast(&endpoint->changed);
}

bool port_endpoint_abandoned(struct port_endpoint *endpoint, uint64_t now_ns)
{
	SCOPED_LOCK(&endpoint->lock);
	if (endpoint->idle_fd < 0)
		return endpoint->base.references == 1 &&
		       now_ns > endpoint->idle_since_ns + FORGET_AFTER_NS;
	// A runtime sends nothing on an idle connection, so readable means that it has closed.
	struct pollfd idle = { .fd = endpoint->idle_fd, .events = POLLIN };
	return poll(&idle, 1, 0) > 0;
}

void port_endpoint_disconnect(struct port_endpoint *endpoint)
{
	SCOPED_LOCK(&endpoint->lock);
	close_fd(&endpoint->idle_fd);
	endpoint->gone = true;
	pthread_cond_broadcast(&endpoint->changed);
}
