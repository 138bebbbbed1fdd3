#include "collector/diagnostics/drainer.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "collector/diagnostics/stream_reading.h"
#include "collector/platform/own_program.h"
#include "collector/platform/thread.h"

static void *reap(void *pid)
{
	while (waitpid((pid_t)MAP_NUMBER(pid), NULL, 0) < 0 && errno == EINTR)
		continue;
	return NULL;
}

struct error *drainer_start(int connection, uint32_t pid, int *handle_fd)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_from_errno(errno, "starting " DRAINER_NAME);
	scoped_fd int ours = ends[0];
	scoped_fd int theirs = ends[1];
	drainer_note_session(ours, pid, 0);
	pid_t child = 0;
	struct own_program program = { DRAINER_NAME, DRAINER_ARGUMENT, connection, theirs,
				       .own_session = true };
	int code = own_program_start(&program, &child);
	if (code)
		return error_from_errno(code, "starting " DRAINER_NAME);
	TRY(thread_start(NULL, "braid-reaper", reap, MAP_VALUE(child)));
	*handle_fd = take_fd(&ours);
	return NULL;
}

void drainer_note_session(int handle_fd, uint32_t pid, uint64_t session_id)
{
	send(handle_fd, &(struct drainer_note){ pid, session_id }, sizeof(struct drainer_note),
	     MSG_NOSIGNAL);
}
