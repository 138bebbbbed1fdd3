#include "collector/diagnostics/ports/guardian.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "collector/base/clock.h"
#include "collector/diagnostics/ports/port_mirrors.h"
#include "collector/platform/procfs.h"
#include "collector/platform/targets.h"

#define LOOK_INTERVAL_NS (250 * NS_PER_MS)
#define FIRST_PRUNING 1024
// Out of the way of the numbers that shell scripts choose, and within select()'s range.
#define FIRST_INHERITED_FD 900

ORDER(compare_fds, int, COMPARE(*a, *b));

// Whoever waits for the end of the collector's output must not have to wait for us.
static void keep_only(int *fds, size_t count)
{
	qsort(fds, count, sizeof(*fds), compare_fds);
	unsigned from = 0;
	for (size_t i = 0; i < count; from = (unsigned)fds[i++] + 1)
		for (unsigned fd = from; fd < (unsigned)fds[i]; fd++)
			close((int)fd);
	closefrom((int)from);
	for (int fd; (fd = open("/dev/null", O_RDWR)) >= 0;)
		if (fd > STDERR_FILENO && close(fd) == 0)
			break;
}

static void forget_the_dead(struct map *noted)
{
	struct map living = { 0 };
	map_for_each(slot, noted)
		if (procfs_identity((uint32_t)slot->key) == MAP_NUMBER(slot->value))
			must_put(&living, slot->key, slot->value);
	map_deinit(noted);
	*noted = living;
}

static void read_notes(int notes_fd, struct map *noted)
{
	for (size_t prune_at = FIRST_PRUNING;;) {
		poll(&(struct pollfd){ .fd = notes_fd, .events = POLLIN }, 1, -1);
		uint32_t pid;
		ssize_t got = read(notes_fd, &pid, sizeof(pid));
		if (got == 0)
			break;
		uint64_t identity = got == sizeof(pid) ? procfs_identity(pid) : 0;
		if (identity)
			must_put(noted, pid, MAP_VALUE(identity));
		if (noted->count >= prune_at) {
			forget_the_dead(noted);
			prune_at = FIRST_PRUNING + 2 * noted->count;
		}
	}
	forget_the_dead(noted);
}

// NULL if none of them lives.
static struct targets *follow(const struct map *noted)
{
	static const struct target_spec descendants_only;
	struct targets *family = NULL;
	map_for_each(slot, noted) {
		if (family)
			targets_announce(family, (uint32_t)slot->key, TARGET_ADDED);
		else
			error_free(targets_create(&descendants_only, (uint32_t)slot->key, &family));
	}
	return family;
}

static bool has_heirs(int heirs_fd)
{
	char discarded[256];
	return read(heirs_fd, discarded, sizeof(discarded)) != 0;
}

// The guardian's main function. It sleeps until the pipe of noted pids ends, and then resumes every
// runtime that connects. It returns when nobody holds the other end of `heirs_fd` and the noted
// processes and their descendants have exited: a daemon may close its descriptors or be orphaned.
static void guardian_run(const struct launch_port *port, int notes_fd, int heirs_fd)
{
	prctl(PR_SET_NAME, "braid-guardian");
	signal(SIGHUP, SIG_IGN);
	keep_only((int[]){ port->socket_fd, notes_fd, heirs_fd }, 3);
	if (chdir("/") < 0)
		return;
	struct map noted = { 0 };
	read_notes(notes_fd, &noted);
	struct targets *family = follow(&noted);
	map_deinit(&noted);

	const struct listener_options resume_all = { .quiet = true };
	struct listener *listener = NULL;
	struct port_mirrors mirrors = { 0 };
	while (has_heirs(heirs_fd) || (family && !targets_exhausted(family))) {
		if (!listener)
			error_free(listener_create_on(port->socket_fd, &resume_all, &listener));
		clock_sleep_ns(LOOK_INTERVAL_NS);
		if (!family)
			continue;
		targets_poll(family);
		size_t count = 0;
		scoped_free uint32_t *pids = targets_list(family, &count);
		for (size_t i = 0; i < count; i++)
			error_free(port_mirrors_cover(&mirrors, port, pids[i], &resume_all));
	}
	port_mirrors_deinit(&mirrors, port);
	listener_destroy(listener);
	targets_destroy(family);
}

// Forked twice, so that it is nobody's child to wait for, and into a session of its own, so that
// what kills the collector's process group spares it.
static struct error *fork_guardian(struct launch_port *port, int notes_fd, int heirs_fd)
{
	pid_t parent = fork();
	if (parent == 0) {
		setsid();
		pid_t guardian = fork();
		if (guardian == 0) {
			guardian_run(port, notes_fd, heirs_fd);
			unlink(port->path);
		}
		_exit(guardian < 0 ? errno : 0);
	}
	int status = 0;
	if (parent < 0)
		return error_from_errno(errno, "starting the guardian");
	while (waitpid(parent, &status, 0) < 0 && errno == EINTR)
		continue;
	return status ? error_from_errno(WEXITSTATUS(status), "starting the guardian") : NULL;
}

static struct error *start_guardian(struct launch_port *port)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_from_errno(errno, "creating a pipe");
	scoped_fd int notes_fd = ends[0];
	port->notes_fd = ends[1];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return error_from_errno(errno, "creating a pipe");
	scoped_fd int heirs_fd = ends[0];
	scoped_fd int low_fd = ends[1];
	port->inherited_fd = fcntl(low_fd, F_DUPFD, FIRST_INHERITED_FD);
	if (port->inherited_fd < 0)
		port->inherited_fd = dup(low_fd);
	return fork_guardian(port, notes_fd, heirs_fd);
}

struct error *guardian_start(struct launch_port *port)
{
	struct error *err = start_guardian(port);
	if (err)
		unlink(port->path);
	return err;
}

void guardian_note_process(struct launch_port *port, uint32_t pid)
{
	// If the pipe is full, the guardian still finds the process through its parent.
	while (write(port->notes_fd, &pid, sizeof(pid)) < 0 && errno == EINTR)
		continue;
}
