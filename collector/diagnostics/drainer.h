// The process that reads a Block session to its end when the collector no longer does.
//
// .NET 11.0 never recovers if a session's reader hangs up while a collection waits for room in that
// session's buffer: the thread that would end the session first waits for the collection. So the
// socket of such a session has a second holder, which outlives even a killed collector.
#pragma once

#include <stdint.h>

#include "nettrace/base/error.h"

// The program's main() passes control to drainer_run() if this is its only argument.
#define DRAINER_ARGUMENT "--drain-session"
#define DRAINER_NAME "braid-drainer"

struct drainer_note {
	uint64_t pid;
	uint64_t session_id; // 0 until the runtime has answered.
};

// Starts one for a connection on which a session is about to be asked for. It sleeps until
// *handle_fd is closed. It can stop the session if `pid` is not 0 and serves a socket.
struct error *drainer_start(int connection, uint32_t pid, int *handle_fd);
// Until this is called, the drainer expects to read the session's id from the connection itself.
void drainer_note_session(int handle_fd, uint32_t pid, uint64_t session_id);

void drainer_run(void);
