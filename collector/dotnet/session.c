#include "collector/dotnet/session.h"

#include <poll.h>
#include <sys/socket.h>

#include "collector/dotnet/stream_reading.h"
#include "collector/platform/clock.h"

struct session {
	struct ipc_endpoint *endpoint;
	struct ipc_session ipc;
	int stop_fd;
	bool stop_sent, ended;
	struct schemas *schemas;
	struct nettrace_reader *reader;
	uint64_t lost;
	struct record record;
};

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

void session_close(struct session *session)
{
	if (!session)
		return;
	error_free(session_stop(session, clock_now_ns() + 100 * NS_PER_MS));
	ipc_session_deinit(&session->ipc);
	close_fd(&session->stop_fd);
	nettrace_reader_destroy(session->reader);
	ipc_endpoint_release(session->endpoint);
	free(session);
}

struct error *session_stop(struct session *session, uint64_t deadline_ns)
{
	if (session->stop_sent || stream_hung_up(session->ipc.fd))
		return NULL;
	TRY(ipc_stop_session(session->endpoint, session->ipc.id, deadline_ns, &session->stop_fd));
	session->stop_sent = true;
	return NULL;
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

bool session_ended(const struct session *session)
{
	return session->ended;
}

uint64_t session_lost(const struct session *session)
{
	return session->lost;
}

unsigned session_command(const struct session *session)
{
	return session->ipc.command;
}

uint32_t session_pointer_size(const struct session *session)
{
	return nettrace_reader_header(session->reader)->pointer_size;
}
