// The client of a runtime's diagnostics server. Every call blocks, but no longer than its deadline
// on clock_now_ns(), and then fails with the code ETIMEDOUT. A runtime's refusal has one of the
// codes in ipc_message.h. Any thread; several may share an endpoint.
#pragma once

#include "collector/diagnostics/ipc_message.h"

// For the answer to an ordinary command.
#define IPC_PATIENCE_NS (5 * NS_PER_S)

// A way to get connections to one runtime, each good for one command. Counted by references.
struct ipc_endpoint {
	uint32_t pid; // In our PID namespace; 0 if it cannot be seen from there.
	// For the implementations. Connections are non-blocking.
	struct error *(*connect)(struct ipc_endpoint *endpoint, uint64_t deadline_ns, int *fd);
	void (*destroy)(struct ipc_endpoint *endpoint);
	struct ipc_endpoint *inner; // Of one made by ipc_endpoint_wrap; else NULL.
	_Atomic unsigned references;
	_Atomic uint64_t give_up_ns; // If not 0, a deadline for all calls, also those under way.
	_Atomic unsigned newest_collect; // If not 0, the runtime knows no later CollectTracing.
	// If set, every wait calls it now and then, on its own thread; it may set give_up_ns.
	void (*keep_watch)(void *context);
	void *watch_context;
};

struct ipc_endpoint *ipc_endpoint_retain(struct ipc_endpoint *endpoint);
void ipc_endpoint_release(struct ipc_endpoint *endpoint); // Accepts NULL.

static inline void ipc_endpoint_release_indirect(struct ipc_endpoint **endpoint)
{
	ipc_endpoint_release(*endpoint);
}
#define scoped_endpoint scoped(ipc_endpoint_release_indirect)

// How long to wait before looking at the deadlines again, for poll(); 0 once one has passed.
int ipc_wait_slice_ms(const struct ipc_endpoint *endpoint, uint64_t deadline_ns);
struct error *ipc_timed_out(void); // The error for that.

// Sends any command. The payload of the reply, or of a refusal, replaces the contents of `reply`.
// With `connection`, the caller gets the socket for what follows the reply.
struct error *ipc_call(struct ipc_endpoint *endpoint, uint16_t command, struct span payload,
		       uint64_t deadline_ns, struct buffer *reply, int *connection);
// The two halves of ipc_call, for a caller that has other work in between.
struct error *ipc_send(struct ipc_endpoint *endpoint, uint16_t command, struct span payload,
		       uint64_t deadline_ns, int *connection);
struct error *ipc_receive_reply(struct ipc_endpoint *endpoint, int connection, uint64_t deadline_ns,
				struct buffer *reply);

struct error *ipc_runtime_info(struct ipc_endpoint *endpoint, uint64_t deadline_ns,
			       struct runtime_info *out);
// Lets a runtime start that waits for the port behind this endpoint. Harmless otherwise.
struct error *ipc_resume(struct ipc_endpoint *endpoint, uint64_t deadline_ns);

struct ipc_session {
	int fd; // The stream of events; closing it ends a user_events session.
	uint64_t id;
	unsigned command; // The n of CollectTracing<n>.
	int drainer_fd; // Of a Block session, whose `fd` must never be shut down; else -1.
	struct buffer_lease *buffer; // NULL for user_events, which have none in the target.
};

// Does nothing if `fd` is -1. What remains of a Block session is left to its drainer.
void ipc_session_deinit(struct ipc_session *session);
// Reads the answer to a CollectTracing command.
struct error *ipc_receive_session_id(struct ipc_endpoint *endpoint, int connection,
				     uint64_t deadline_ns, uint64_t *id);

// Uses the newest command up to 5 that the runtime knows. Blocking takes 6 and user_events take 5:
// with those, IPC_UNKNOWN_COMMAND is passed on and nothing older is tried. A refusal by a process
// that is exiting has the code ESRCH. The size of the buffer comes from buffer_budget.h.
struct error *ipc_start_session(struct ipc_endpoint *endpoint,
				const struct session_options *options, uint64_t deadline_ns,
				struct ipc_session *out);
// Asks the runtime to end a session, and does not wait: it answers only once its stream has been
// read. Close `connection` after that. Ids are reused, so never stop a session that has ended.
struct error *ipc_stop_session(struct ipc_endpoint *endpoint, uint64_t id, uint64_t deadline_ns,
			       int *connection);

// A second endpoint for the same runtime, with a give_up_ns of its own. It retains `inner`, and
// calls `done`, unless that is NULL, once it has let go of it.
struct ipc_endpoint *ipc_endpoint_wrap(struct ipc_endpoint *inner, void (*done)(void *context),
				       void *context);
