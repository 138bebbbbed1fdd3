#include "collector/diagnostics/ipc.h"

#include <poll.h>
#include <sys/socket.h>

#include "collector/base/clock.h"
#include "collector/diagnostics/drainer.h"
#include "collector/platform/procfs.h"

// How soon a call that is under way notices the endpoint's give_up_ns.
#define WAIT_SLICE_MS 25
// From the end of a runtime's tracing to that of its process.
#define EXIT_PATIENCE_NS NS_PER_S

struct ipc_endpoint *ipc_endpoint_retain(struct ipc_endpoint *endpoint)
{
	endpoint->references++;
	return endpoint;
}

void ipc_endpoint_release(struct ipc_endpoint *endpoint)
{
	if (endpoint && --endpoint->references == 0)
		endpoint->destroy(endpoint);
}

int ipc_wait_slice_ms(const struct ipc_endpoint *endpoint, uint64_t deadline_ns)
{
	if (endpoint->keep_watch)
		endpoint->keep_watch(endpoint->watch_context);
	uint64_t give_up_ns = endpoint->give_up_ns;
	int left_ms = clock_ms_until(give_up_ns ? min_u64(give_up_ns, deadline_ns) : deadline_ns);
	return left_ms < WAIT_SLICE_MS ? left_ms : WAIT_SLICE_MS;
}

struct error *ipc_timed_out(void)
{
	struct error *err = error_new("the runtime did not answer in time");
	err->code = ETIMEDOUT;
	return err;
}

static struct error *wait_until_ready(struct ipc_endpoint *endpoint, int fd, short events,
				      uint64_t deadline_ns)
{
	for (int slice_ms; (slice_ms = ipc_wait_slice_ms(endpoint, deadline_ns)) > 0;) {
		struct pollfd wanted = { .fd = fd, .events = events };
		if (poll(&wanted, 1, slice_ms) > 0)
			return NULL;
	}
	return ipc_timed_out();
}

// A runtime that refuses a command closes at once, so EPIPE is left for the reply to explain.
static struct error *send_all(struct ipc_endpoint *endpoint, int fd, struct span bytes,
			      uint64_t deadline_ns)
{
	for (size_t done = 0; done < bytes.size;) {
		ssize_t sent = send(fd, bytes.data + done, bytes.size - done, MSG_NOSIGNAL);
		if (sent >= 0)
			done += (size_t)sent;
		else if (errno == EAGAIN)
			TRY(wait_until_ready(endpoint, fd, POLLOUT, deadline_ns));
		else if (errno == EPIPE || errno == ECONNRESET)
			return NULL;
		else if (errno != EINTR)
			return error_from_errno(errno, "sending a command");
	}
	return NULL;
}

// The runtime accepts a descriptor only in a separate message.
static struct error *send_descriptor(int fd, int descriptor)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { .room = { 0 } };
	control.header.cmsg_len = CMSG_LEN(sizeof(int));
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.header), &descriptor, sizeof(descriptor));
	char byte = 0;
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	if (sendmsg(fd, &message, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET)
		return error_from_errno(errno, "passing the user_events descriptor");
	return NULL;
}

static struct error *receive_exactly(struct ipc_endpoint *endpoint, int connection, void *bytes,
				     size_t size, uint64_t deadline_ns)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = recv(connection, (uint8_t *)bytes + done, size - done, 0);
		if (got > 0)
			done += (size_t)got;
		else if (got == 0)
			return error_from_errno(ECONNRESET, "waiting for the runtime's answer");
		else if (errno == EAGAIN)
			TRY(wait_until_ready(endpoint, connection, POLLIN, deadline_ns));
		else if (errno != EINTR)
			return error_from_errno(errno, "waiting for the runtime's answer");
	}
	return NULL;
}

// With `drainer_fd`, the connection has a drainer before the runtime can see the command.
static struct error *send_command(struct ipc_endpoint *endpoint, uint16_t command,
				  struct span payload, uint64_t deadline_ns, int *connection,
				  int *drainer_fd)
{
	if (payload.size > IPC_MAX_PAYLOAD)
		return error_new("the request takes %zu bytes, and the protocol allows %d",
				 payload.size, IPC_MAX_PAYLOAD);
	scoped_buffer struct buffer message = { 0 };
	ipc_put_message(&message, command, payload);
	if (message.failed)
		return error_no_memory();
	scoped_fd int fd = -1;
	TRY(endpoint->connect(endpoint, deadline_ns, &fd));
	if (drainer_fd)
		TRY(drainer_start(fd, endpoint->pid, drainer_fd));
	TRY(send_all(endpoint, fd, buffer_span(&message), deadline_ns));
	*connection = take_fd(&fd);
	return NULL;
}

struct error *ipc_send(struct ipc_endpoint *endpoint, uint16_t command, struct span payload,
		       uint64_t deadline_ns, int *connection)
{
	return send_command(endpoint, command, payload, deadline_ns, connection, NULL);
}

struct error *ipc_receive_reply(struct ipc_endpoint *endpoint, int connection, uint64_t deadline_ns,
				struct buffer *reply)
{
	uint8_t header[IPC_HEADER_SIZE];
	bool refused = false;
	size_t size = 0;
	reply->size = 0;
	TRY(receive_exactly(endpoint, connection, header, sizeof(header), deadline_ns));
	TRY(ipc_parse_header((struct span){ header, sizeof(header) }, &refused, &size));
	uint8_t *payload = buffer_reserve(reply, size);
	if (!payload)
		return error_no_memory();
	TRY(receive_exactly(endpoint, connection, payload, size, deadline_ns));
	reply->size = size;
	return refused ? ipc_parse_refusal(buffer_span(reply)) : NULL;
}

struct error *ipc_call(struct ipc_endpoint *endpoint, uint16_t command, struct span payload,
		       uint64_t deadline_ns, struct buffer *reply, int *connection)
{
	scoped_fd int fd = -1;
	TRY(ipc_send(endpoint, command, payload, deadline_ns, &fd));
	TRY(ipc_receive_reply(endpoint, fd, deadline_ns, reply));
	if (connection)
		*connection = take_fd(&fd);
	return NULL;
}

struct error *ipc_runtime_info(struct ipc_endpoint *endpoint, uint64_t deadline_ns,
			       struct runtime_info *out)
{
	scoped_buffer struct buffer reply = { 0 };
	const struct span nothing = { 0 };
	uint16_t command = IPC_PROCESS_INFO2;
	struct error *err = ipc_call(endpoint, command, nothing, deadline_ns, &reply, NULL);
	if (err && err->code == IPC_UNKNOWN_COMMAND) {
		error_free(err);
		command = IPC_PROCESS_INFO;
		err = ipc_call(endpoint, command, nothing, deadline_ns, &reply, NULL);
	}
	return err ?: ipc_parse_runtime_info(buffer_span(&reply), command, out);
}

struct error *ipc_resume(struct ipc_endpoint *endpoint, uint64_t deadline_ns)
{
	scoped_buffer struct buffer reply = { 0 };
	return ipc_call(endpoint, IPC_RESUME_RUNTIME, (struct span){ 0 }, deadline_ns, &reply,
			NULL);
}

struct error *ipc_receive_session_id(struct ipc_endpoint *endpoint, int connection,
				     uint64_t deadline_ns, uint64_t *id)
{
	scoped_buffer struct buffer bytes = { 0 };
	TRY(ipc_receive_reply(endpoint, connection, deadline_ns, &bytes));
	struct cursor reply = cursor_of(bytes.data, bytes.size);
	*id = cursor_le64(&reply);
	return reply.failed ? error_new("the runtime's answer has no session id") : NULL;
}

static struct error *collect(struct ipc_endpoint *endpoint, unsigned version,
			     const struct session_options *options, uint64_t deadline_ns,
			     struct ipc_session *out)
{
	scoped_buffer struct buffer bytes = { 0 };
	ipc_put_collect(&bytes, version, options);
	if (bytes.failed)
		return error_no_memory();
	scoped_fd int fd = -1;
	scoped_fd int drainer_fd = -1;
	TRY(send_command(endpoint, (uint16_t)(IPC_COLLECT_TRACING + version - 1),
			 buffer_span(&bytes), deadline_ns, &fd,
			 options->block_when_full ? &drainer_fd : NULL));
	if (options->routes)
		TRY(send_descriptor(fd, options->user_events_fd));
	uint64_t id = 0;
	TRY(ipc_receive_session_id(endpoint, fd, deadline_ns, &id));
	if (drainer_fd >= 0)
		drainer_note_session(drainer_fd, endpoint->pid, id);
	*out = (struct ipc_session){ take_fd(&fd), id, version, take_fd(&drainer_fd), NULL };
	return NULL;
}

void ipc_session_deinit(struct ipc_session *session)
{
	if (session->fd < 0)
		return;
	close_fd(&session->fd);
	close_fd(&session->drainer_fd);
	buffer_lease_release(take_ptr(&session->buffer));
}

static bool exits_soon(const struct ipc_endpoint *endpoint, uint64_t deadline_ns)
{
	deadline_ns = min_u64(deadline_ns, clock_now_ns() + EXIT_PATIENCE_NS);
	for (;;) {
		struct process_stat stat;
		if (procfs_stat(endpoint->pid, &stat) ? stat.dead
						      : errno == ENOENT || errno == ESRCH)
			return true;
		int slice_ms = ipc_wait_slice_ms(endpoint, deadline_ns);
		if (!slice_ms)
			return false;
		clock_sleep_ns((uint64_t)slice_ms * NS_PER_MS);
	}
}

// A runtime that is shutting down refuses with the same code as one that has no free session.
static struct error *explain_refusal(const struct ipc_endpoint *endpoint, unsigned version,
				     uint64_t deadline_ns, struct error *refusal)
{
	if (!endpoint->pid || !exits_soon(endpoint, deadline_ns))
		return error_wrap(refusal,
				  "CollectTracing%u (are all 64 sessions taken, or is it exiting?)",
				  version);
	error_free(refusal);
	struct error *err = error_new("the process has gone");
	err->code = ESRCH;
	return err;
}

static struct error *collect_by_newest(struct ipc_endpoint *endpoint,
				       const struct session_options *options, uint64_t deadline_ns,
				       struct ipc_session *out)
{
	bool has_fallback = !options->block_when_full && !options->routes;
	unsigned version = options->block_when_full ? COLLECT_WITH_BLOCKING : COLLECT_WITH_FILTERS;
	unsigned newest = endpoint->newest_collect;
	if (has_fallback && newest && newest < version)
		version = newest;
	for (;; version--) {
		struct error *err = collect(endpoint, version, options, deadline_ns, out);
		if (!err)
			return NULL;
		if (err->code == IPC_REFUSED)
			return explain_refusal(endpoint, version, deadline_ns, err);
		if (err->code != IPC_UNKNOWN_COMMAND || !has_fallback || version == COLLECT_OLDEST)
			return error_wrap(err, "CollectTracing%u", version);
		error_free(err);
		endpoint->newest_collect = version - 1;
	}
}

struct error *ipc_start_session(struct ipc_endpoint *endpoint,
				const struct session_options *options, uint64_t deadline_ns,
				struct ipc_session *out)
{
	if (options->routes)
		return collect_by_newest(endpoint, options, deadline_ns, out);
	struct buffer_lease *buffer =
		buffer_lease_take(endpoint->pid, options->use, options->buffer_mb);
	struct session_options sized = *options;
	sized.buffer_mb = buffer->size_mb;
	struct error *err = collect_by_newest(endpoint, &sized, deadline_ns, out);
	if (err)
		buffer_lease_release(buffer);
	else
		out->buffer = buffer;
	return err;
}

struct error *ipc_stop_session(struct ipc_endpoint *endpoint, uint64_t id, uint64_t deadline_ns,
			       int *connection)
{
	uint64_t wire_id = htole64(id);
	return ipc_send(endpoint, IPC_STOP_TRACING,
			(struct span){ (const uint8_t *)&wire_id, sizeof(wire_id) }, deadline_ns,
			connection);
}

struct wrapper {
	struct ipc_endpoint base;
	void (*done)(void *context);
	void *context;
};

static struct error *wrapper_connect(struct ipc_endpoint *endpoint, uint64_t deadline_ns, int *fd)
{
	struct ipc_endpoint *inner = endpoint->inner;
	for (;;) {
		uint64_t slice_ns = (uint64_t)ipc_wait_slice_ms(endpoint, deadline_ns) * NS_PER_MS;
		struct error *err = inner->connect(inner, clock_now_ns() + slice_ns, fd);
		if (!err || err->code != ETIMEDOUT || !slice_ns ||
		    !ipc_wait_slice_ms(inner, deadline_ns))
			return err;
		error_free(err);
	}
}

static void wrapper_destroy(struct ipc_endpoint *endpoint)
{
	struct wrapper *wrapper = CONTAINER_OF(endpoint, struct wrapper, base);
	ipc_endpoint_release(endpoint->inner);
	if (wrapper->done)
		wrapper->done(wrapper->context);
	free(wrapper);
}

struct ipc_endpoint *ipc_endpoint_wrap(struct ipc_endpoint *inner, void (*done)(void *context),
				       void *context)
{
	struct wrapper *wrapper = must_make(struct wrapper,
					    .base = { inner->pid, wrapper_connect, wrapper_destroy,
						      ipc_endpoint_retain(inner), .references = 1 },
					    .done = done, .context = context);
	return &wrapper->base;
}
