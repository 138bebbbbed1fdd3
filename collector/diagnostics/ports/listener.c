#include "collector/diagnostics/ports/listener.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/diagnostics/ports/port_endpoint.h"
#include "collector/diagnostics/unix_socket.h"
#include "collector/platform/thread.h"

#define GREETING_PATIENCE_NS (3 * NS_PER_S)
#define SWEEP_INTERVAL_NS (500 * NS_PER_MS)
// Anybody may connect, so these bound the descriptors that strangers can cost us.
#define MAX_CONNECTIONS 256
#define MAX_RUNTIMES 4096
#define MAX_RUNTIMES_OF_ONE_PROCESS 4
#define MAX_WARNED 1024

// A connection that has yet to greet, or to answer our ResumeRuntime.
struct connection {
	int fd;
	bool resuming;
	struct ucred peer;
	uint64_t deadline_ns;
	size_t size;
	uint8_t greeting[IPC_ADVERTISEMENT_SIZE];
};

struct listener {
	struct listener_options options;
	int socket_fd, stop_fd;
	char *path;
	struct stat socket_file;
	pthread_t thread;
	ARRAY(struct connection) connections;
	ARRAY(struct port_endpoint *) runtimes;
	struct map warned; // By pid.
	uint64_t next_sweep_ns, accept_from_ns;
};

static void warn_once(struct listener *listener, const struct ucred *peer, const char *problem)
{
	uint64_t key = (uint32_t)peer->pid;
	if (listener->options.quiet || listener->warned.count >= MAX_WARNED ||
	    map_get(&listener->warned, key))
		return;
	must_put(&listener->warned, key, listener);
	log_warning("pid %d (user %u) connected to the diagnostic port, but %s", peer->pid,
		    peer->uid, problem);
}

static void sweep(struct listener *listener, uint64_t now_ns)
{
	for (size_t i = listener->runtimes.count; i-- > 0;) {
		struct port_endpoint *runtime = listener->runtimes.items[i];
		if (!port_endpoint_abandoned(runtime, now_ns))
			continue;
		listener->runtimes.items[i] = listener->runtimes.items[--listener->runtimes.count];
		port_endpoint_disconnect(runtime);
		ipc_endpoint_release(&runtime->base);
	}
	listener->next_sweep_ns = now_ns + SWEEP_INTERVAL_NS;
}

// The runtime's connection stays open for the answer, which it would otherwise fail to write.
static void resume(struct port_endpoint *runtime, struct connection *connection)
{
	struct error *err = ipc_send(&runtime->base, IPC_RESUME_RUNTIME, (struct span){ 0 }, 0,
				     &connection->fd);
	connection->resuming = true;
	error_free(err);
}

static void welcome(struct listener *listener, struct connection *connection,
		    const struct port_peer *peer, size_t held)
{
	const struct listener_options *options = &listener->options;
	struct port_endpoint *runtime = port_endpoint_create(peer);
	*array_add(&listener->runtimes) = runtime;
	port_endpoint_supply(runtime, take_fd(&connection->fd));
	if (options->max_runtimes && held >= options->max_runtimes)
		warn_once(listener, &connection->peer,
			  "is not traced: the maximum of connections is reached");
	else if (options->offer && options->offer(options->context, &runtime->base, peer))
		return;
	if (!options->keep_suspended)
		resume(runtime, connection);
}

static void on_greeting(struct listener *listener, struct connection *connection)
{
	struct port_peer peer = { (uint32_t)connection->peer.pid, connection->peer.uid, { 0 } };
	struct error *err = ipc_parse_advertisement(
		(struct span){ connection->greeting, connection->size }, peer.cookie);
	if (err) {
		warn_once(listener, &connection->peer, err->message);
		error_free(err);
		close_fd(&connection->fd);
		return;
	}
	size_t held = 0, of_this_process = 0;
	array_for_each(known, &listener->runtimes) {
		const struct port_peer *other = &(*known)->peer;
		// A process may change its user; one that we cannot see has nothing else to go by.
		bool same_process = other->pid == peer.pid && (peer.pid || other->uid == peer.uid);
		if (same_process && memcmp(other->cookie, peer.cookie, IPC_COOKIE_SIZE) == 0) {
			port_endpoint_supply(*known, take_fd(&connection->fd));
			return;
		}
		held += (*known)->base.references > 1;
		of_this_process += same_process && peer.pid;
	}
	if (listener->runtimes.count < MAX_RUNTIMES &&
	    of_this_process < MAX_RUNTIMES_OF_ONE_PROCESS)
		welcome(listener, connection, &peer, held);
	else // A real runtime comes back, and by then the dead have been swept.
		close_fd(&connection->fd);
}

static void serve(struct listener *listener, struct connection *connection, uint64_t now_ns)
{
	size_t at = connection->resuming ? 0 : connection->size;
	ssize_t got = recv(connection->fd, connection->greeting + at,
			   sizeof(connection->greeting) - at, 0);
	bool waiting = got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
	if (got > 0 && !connection->resuming) {
		connection->size += (size_t)got;
		if (connection->size == sizeof(connection->greeting)) {
			on_greeting(listener, connection);
			return;
		}
	}
	if (waiting && now_ns < connection->deadline_ns)
		return;
	// Another listener connects and closes at once to test that we are alive: no warning.
	if (!connection->resuming && (waiting || connection->size))
		warn_once(listener, &connection->peer, "did not send a whole greeting");
	close_fd(&connection->fd);
}

static void accept_waiting(struct listener *listener, uint64_t now_ns)
{
	while (listener->connections.count < MAX_CONNECTIONS) {
		int fd = accept4(listener->socket_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (fd < 0) {
			// Out of descriptors, the socket stays readable: do not spin on it.
			if (errno != EAGAIN)
				listener->accept_from_ns = now_ns + SWEEP_INTERVAL_NS;
			return;
		}
		struct connection *connection = array_add(&listener->connections);
		connection->fd = fd;
		connection->deadline_ns = now_ns + GREETING_PATIENCE_NS;
		unix_peer(fd, &connection->peer);
	}
}

static bool serve_round(struct listener *listener)
{
	struct pollfd fds[MAX_CONNECTIONS + 2];
	size_t count = listener->connections.count;
	bool accepting = count < MAX_CONNECTIONS && clock_now_ns() >= listener->accept_from_ns;
	for (size_t i = 0; i < count; i++)
		fds[i] = (struct pollfd){ listener->connections.items[i].fd, POLLIN, 0 };
	fds[count] = (struct pollfd){ accepting ? listener->socket_fd : -1, POLLIN, 0 };
	fds[count + 1] = (struct pollfd){ listener->stop_fd, POLLIN, 0 };
	poll(fds, count + 2, clock_ms_until(listener->next_sweep_ns));

	uint64_t now_ns = clock_now_ns();
	if (now_ns >= listener->next_sweep_ns)
		sweep(listener, now_ns);
	for (size_t i = count; i-- > 0;) {
		struct connection *connection = &listener->connections.items[i];
		if (fds[i].revents || now_ns >= connection->deadline_ns)
			serve(listener, connection, now_ns);
		if (connection->fd < 0)
			*connection = listener->connections.items[--listener->connections.count];
	}
	if (fds[count].revents)
		accept_waiting(listener, now_ns);
	return !fds[count + 1].revents;
}

static void *run(void *context)
{
	while (serve_round(context))
		continue;
	return NULL;
}

struct error *listener_create_on(int socket_fd, const struct listener_options *options,
				 struct listener **out)
{
	scoped_fd int own_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 0);
	scoped_fd int stop_fd = eventfd(0, EFD_CLOEXEC);
	if (own_fd < 0 || stop_fd < 0)
		return error_from_errno(errno, "listening on the diagnostic port");
	scoped_free struct listener *listener = must_new(struct listener);
	*listener =
		(struct listener){ .options = *options, .socket_fd = own_fd, .stop_fd = stop_fd };
	TRY(thread_start(&listener->thread, "braid-port", run, listener));
	take_fd(&own_fd);
	take_fd(&stop_fd);
	*out = take_ptr(&listener);
	return NULL;
}

static struct error *remove_if_stale(const char *path)
{
	scoped_fd int path_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (path_fd < 0 || fstat(path_fd, &status) < 0)
		return NULL;
	if (!S_ISSOCK(status.st_mode))
		return error_new("%s exists and is not a socket", path);
	scoped_fd int probe = unix_connect(path_fd);
	if (probe >= 0 || errno == EAGAIN)
		return error_new("another program is listening on %s; if it is a runtime, use "
				 "%s,connect",
				 path, path);
	if (errno != ECONNREFUSED || unlink(path) < 0)
		return error_from_errno(errno, "replacing %s", path);
	return NULL;
}

struct error *listener_create(const char *path, const struct listener_options *options,
			      struct listener **out)
{
	TRY(remove_if_stale(path));
	scoped_fd int fd = unix_listen(path);
	if (fd < 0)
		return error_from_errno(errno, "listening on %s", path);
	struct error *err = listener_create_on(fd, options, out);
	if (err)
		unlink(path);
	else if (lstat(path, &(*out)->socket_file) == 0)
		(*out)->path = must_strdup(path);
	return err;
}

void listener_destroy(struct listener *listener)
{
	if (!listener)
		return;
	struct stat status;
	if (listener->path && lstat(listener->path, &status) == 0 &&
	    status.st_ino == listener->socket_file.st_ino)
		unlink(listener->path);
	eventfd_write(listener->stop_fd, 1);
	pthread_join(listener->thread, NULL);
	array_for_each(connection, &listener->connections)
		close_fd(&connection->fd);
	array_for_each(runtime, &listener->runtimes) {
		port_endpoint_disconnect(*runtime);
		ipc_endpoint_release(&(*runtime)->base);
	}
	array_deinit(&listener->connections);
	array_deinit(&listener->runtimes);
	map_deinit(&listener->warned);
	close_fd(&listener->socket_fd);
	close_fd(&listener->stop_fd);
	free_all(listener->path, listener);
}
