// A thread plays a runtime at a port: it connects anew for each command, and ignores one whose
// sender has hung up.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <poll.h>
#include <sys/socket.h>

#include "collector/base/clock.h"
#include "collector/diagnostics/ports/port_endpoint.h"
#include "collector/diagnostics/session.h"
#include "collector/diagnostics/stream_reading.h"

#define BUSY_MS 20

struct peer {
	struct port_endpoint *port;
	int command_fd; // -1 until it has connected again.
	bool took_stop;
};

static int connect_to(struct port_endpoint *port)
{
	int ends[2] = { -1, -1 };
	socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends);
	port_endpoint_supply(port, ends[0]);
	return ends[1];
}

static void *serve_stop_late(void *context)
{
	struct peer *peer = context;
	if (peer->command_fd < 0) {
		clock_sleep_ns(BUSY_MS * NS_PER_MS);
		peer->command_fd = connect_to(peer->port);
	}
	poll(&(struct pollfd){ .fd = peer->command_fd, .events = POLLIN }, 1, 2000);
	clock_sleep_ns(BUSY_MS * NS_PER_MS);
	uint8_t request[64];
	peer->took_stop = !stream_hung_up(peer->command_fd) &&
			  read(peer->command_fd, request, sizeof(request)) == IPC_HEADER_SIZE + 8;
	return NULL;
}

static bool closing_stops(bool given_up, bool connected, bool stopped_before)
{
	struct peer peer = { port_endpoint_create(&(struct port_peer){ 0 }), -1, false };
	scoped_endpoint struct ipc_endpoint *port = &peer.port->base;
	scoped_endpoint struct ipc_endpoint *endpoint = ipc_endpoint_wrap(port, NULL, NULL);
	scoped_fd int stream_fd = connect_to(peer.port);
	scoped_buffer struct buffer reply = { 0 };
	ipc_put_message(&reply, IPC_REPLY_OK, span_of("its id 1"));
	assert_int_equal(write(stream_fd, reply.data, reply.size), reply.size);
	struct session_options options = { .providers = &(struct provider_list){ 0 } };
	struct session *session = NULL;
	assert_null(session_open(endpoint, &options, NULL, clock_now_ns() + NS_PER_S, &session));

	if (connected)
		peer.command_fd = connect_to(peer.port);
	if (stopped_before)
		assert_null(session_stop(session, clock_now_ns()));
	endpoint->give_up_ns = given_up ? clock_now_ns() : 0;
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, serve_stop_late, &peer), 0);
	session_close(session);
	pthread_join(thread, NULL);
	close_fd(&peer.command_fd);
	return peer.took_stop;
}

static void closing_waits_until_the_runtime_has_the_stop(void **state)
{
	static const struct {
		const char *name;
		bool given_up, connected, stopped_before;
	} cases[] = {
		{ "not yet asked to stop", false, true, false },
		{ "asked just before the recording's end", true, true, true },
		{ "without a connection at the recording's end", true, false, false },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (!closing_stops(cases[i].given_up, cases[i].connected, cases[i].stopped_before))
			fail_msg("%s: the session is left", cases[i].name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(closing_waits_until_the_runtime_has_the_stop),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
