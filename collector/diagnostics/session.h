// One streaming session, read by the caller's own thread:
//
//	session_open(...);
//	while (!session->ended) {
//		TRY(session_next(session, deadline_ns, &record));
//		... at some point: session_stop(session, deadline_ns);
//	}
//	session_close(session);
#pragma once

#include "collector/diagnostics/ipc.h"
#include "collector/record/record.h"

// Callers may read the first three members.
struct session {
	struct ipc_session ipc;
	bool ended;
	uint64_t lost; // Events that the runtime dropped so far.

	struct ipc_endpoint *endpoint;
	int stop_fd;
	bool stop_sent;
	struct schemas *schemas;
	struct nettrace_reader *reader;
	struct record record;
};

// Fails as ipc_start_session does. The registry must outlive the session.
struct error *session_open(struct ipc_endpoint *endpoint, const struct session_options *options,
			   struct schemas *schemas, uint64_t deadline_ns, struct session **out);
// Stops it if need be, and waits up to half a second for the runtime to take that request, but not
// for the session's end. Accepts NULL.
void session_close(struct session *session);
void session_hang_up(struct session *session); // The same without a request to stop.

// The next record, borrowed until the next call; NULL at the deadline, after a signal, or at the
// end. Records come as the runtime sent them: in order within each thread only, with the
// endpoint's pid and the runtime's own tids and clock. A stream that breaks off before its end
// mark, as when the process is killed, fails with ERROR_DAMAGED.
struct error *session_next(struct session *session, uint64_t deadline_ns,
			   const struct record **out);
// Asks for the end, once. What is buffered and the rundown follow: keep reading.
struct error *session_stop(struct session *session, uint64_t deadline_ns);
// Stops it, and discards its records until the runtime has ended it.
struct error *session_finish(struct session *session, uint64_t deadline_ns);
uint32_t session_pointer_size(const struct session *session); // Known from the first record on.
