#include "collector/diagnostics/session.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "collector/base/clock.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/stream_reading.h"

#define PARTING_NS (500 * NS_PER_MS)

struct error *session_open(struct ipc_endpoint *endpoint, const struct session_options *options,
			   struct schemas *schemas, uint64_t deadline_ns, struct session **out)
{
	scoped_free struct session *session = must_new(struct session);
	TRY(nettrace_reader_create(NULL, &session->reader));
	struct error *err = ipc_start_session(endpoint, options, deadline_ns, &session->ipc);
	if (err) {
		nettrace_reader_destroy(session->reader);
		return err;
	}
	session->endpoint = ipc_endpoint_retain(endpoint);
	session->stop_fd = -1;
	session->schemas = schemas;
	*out = take_ptr(&session);
	return NULL;
}

static struct error *send_stop(struct session *session, struct ipc_endpoint *endpoint,
			       uint64_t deadline_ns)
{
	if (session->stop_sent || stream_hung_up(session->ipc.fd))
		return NULL;
	TRY(ipc_stop_session(endpoint, session->ipc.id, deadline_ns, &session->stop_fd));
	session->stop_sent = true;
	return NULL;
}

struct error *session_stop(struct session *session, uint64_t deadline_ns)
{
	return send_stop(session, session->endpoint, deadline_ns);
}

static bool stop_is_unread(const struct session *session)
{
	int unread = 0;
	return session->stop_fd >= 0 && ioctl(session->stop_fd, SIOCOUTQ, &unread) == 0 && unread;
}

// At a port, a runtime ignores a command whose sender has hung up. The session would then last
// until it has an event to send, which may be never. So this outlasts any give_up_ns.
static void deliver_stop(struct session *session)
{
	struct ipc_endpoint *endpoint = session->endpoint;
	while (endpoint->inner)
		endpoint = endpoint->inner;
	uint64_t deadline_ns = clock_now_ns() + (process_is_halted(endpoint->pid) ? 0 : PARTING_NS);
	error_free(send_stop(session, endpoint, deadline_ns));
	while (stop_is_unread(session) && clock_now_ns() < deadline_ns)
		clock_sleep_ns(NS_PER_MS);
}

void session_close(struct session *session)
{
	if (!session)
		return;
	if (!stream_hung_up(session->ipc.fd))
		deliver_stop(session);
	ipc_session_deinit(&session->ipc);
	close_fd(&session->stop_fd);
	nettrace_reader_destroy(session->reader);
	ipc_endpoint_release(session->endpoint);
	free(session);
}

void session_hang_up(struct session *session)
{
	session->stop_sent = true;
	session_close(session);
}

static bool await_bytes(struct session *session, uint64_t deadline_ns)
{
	for (;;) {
		int slice_ms = ipc_wait_slice_ms(session->endpoint, deadline_ns);
		struct pollfd wanted = { .fd = session->ipc.fd, .events = POLLIN };
		// Past the deadline nothing is read, so that a flood cannot keep the caller here.
		int ready = slice_ms ? poll(&wanted, 1, slice_ms) : -1;
		if (ready)
			return ready > 0;
	}
}

static const struct record *to_record(struct session *session, const struct nettrace_event *event)
{
	struct nettrace_metadata *metadata = event->metadata;
	if (!metadata->user)
		metadata->user =
			(void *)schemas_intern(session->schemas, metadata->type, ORIGIN_STREAM);
	if (!metadata->user) {
		session->lost++;
		return NULL;
	}
	const struct nettrace_header *header = nettrace_reader_header(session->reader);
	session->record = stream_record(event, metadata->user, session->endpoint->pid,
					nettrace_ticks_to_ns(header, event->ticks));
	return &session->record;
}

struct error *session_next(struct session *session, uint64_t deadline_ns, const struct record **out)
{
	*out = NULL;
	while (!*out && !session->ended) {
		const struct nettrace_event *event = NULL;
		switch (nettrace_reader_next(session->reader, &event)) {
		case NETTRACE_EVENT:
			*out = to_record(session, event);
			break;
		case NETTRACE_NEED_BYTES:
			if (!await_bytes(session, deadline_ns))
				return NULL;
			stream_read(session->ipc.fd, session->reader);
			break;
		case NETTRACE_GAP:
			session->lost += nettrace_reader_gap(session->reader)->count;
			break;
		case NETTRACE_DAMAGE:
			session->ended = true;
			return error_wrap(nettrace_reader_take_error(session->reader),
					  "reading the runtime's events");
		case NETTRACE_END:
			session->ended = session->stop_sent = true;
			break;
		case NETTRACE_HEADER:
		case NETTRACE_SEQUENCE_POINT:
			break;
		}
	}
	return NULL;
}

struct error *session_finish(struct session *session, uint64_t deadline_ns)
{
	TRY(session_stop(session, deadline_ns));
	while (!session->ended) {
		if (!ipc_wait_slice_ms(session->endpoint, deadline_ns))
			return ipc_timed_out();
		const struct record *record = NULL;
		TRY(session_next(session, deadline_ns, &record));
	}
	return NULL;
}

uint32_t session_pointer_size(const struct session *session)
{
	return nettrace_reader_header(session->reader)->pointer_size;
}
