// The code that runs in the drainer process.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "collector/base/clock.h"
#include "collector/diagnostics/discovery.h"
#include "collector/diagnostics/drainer.h"
#include "collector/diagnostics/stream_reading.h"

#define CONNECTION_FD STDIN_FILENO
#define HANDLE_FD STDOUT_FILENO

// A session that cannot be stopped is hung up on once it sends far less than the smallest buffer.
#define CALM_PERIOD_NS (5 * NS_PER_S)
#define CALM_BYTES (256 * KIB)

// Returns the connection of the request, or -1.
static int ask_to_stop(const struct drainer_note *note)
{
	scoped_endpoint struct ipc_endpoint *endpoint = NULL;
	int connection = -1;
	if (!note->pid)
		return -1;
	struct error *err = discovery_find((uint32_t)note->pid, &endpoint);
	uint64_t id = note->session_id;
	if (!err && !id)
		err = ipc_receive_session_id(endpoint, CONNECTION_FD,
					     clock_now_ns() + IPC_PATIENCE_NS, &id);
	// Ids are reused once a session has ended.
	if (!err && !stream_hung_up(CONNECTION_FD))
		err = ipc_stop_session(endpoint, id, clock_now_ns() + IPC_PATIENCE_NS, &connection);
	error_free(err);
	return connection;
}

// Adds to *bytes what comes within a period. False at the end of the stream.
static bool discard_for_a_period(uint64_t *bytes)
{
	static uint8_t piece[64 * KIB];
	uint64_t until_ns = clock_now_ns() + CALM_PERIOD_NS;
	for (int left_ms; (left_ms = clock_ms_until(until_ns)) > 0;) {
		poll(&(struct pollfd){ .fd = CONNECTION_FD, .events = POLLIN }, 1, left_ms);
		ssize_t got = recv(CONNECTION_FD, piece, sizeof(piece), MSG_DONTWAIT);
		if (got > 0)
			*bytes += (uint64_t)got;
		else if (got == 0 || (errno != EAGAIN && errno != EINTR))
			return false;
	}
	return true;
}

void drainer_run(void)
{
	prctl(PR_SET_NAME, DRAINER_NAME);
	struct drainer_note note = { 0 };
	while (recv(HANDLE_FD, &note, sizeof(note), 0) > 0)
		continue;
	scoped_fd int stop_fd = stream_hung_up(CONNECTION_FD) ? -1 : ask_to_stop(&note);
	for (uint64_t bytes = 0; discard_for_a_period(&bytes); bytes = 0)
		if (stop_fd < 0 && bytes < CALM_BYTES)
			return;
}
