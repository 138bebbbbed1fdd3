#include "collector/agent/api/page_process.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "collector/base/clock.h"
#include "collector/base/text.h"
#include "collector/diagnostics/memory_use.h"
#include "collector/platform/own_program.h"

#define MAX_MEMORY (1024 * MIB)
#define MAX_PAGE_SIZE (64 * MIB)
#define MAX_TIME_NS (120 * NS_PER_S)
#define POLL_MS 200
#define EXIT_DAMAGED 3 // The page then has what could be read, and says so.
#define MESSAGE_PREFIX "braid: error: "

static struct error *set_limit(int resource, uint64_t value)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) < 0)
		return error_from_errno(errno, "reading a limit");
	limit.rlim_cur = limit.rlim_max = min_u64(limit.rlim_cur, value);
	return setrlimit(resource, &limit) < 0 ? error_from_errno(errno, "setting a limit") : NULL;
}

struct error *page_process_enter(char *path, char **file_name)
{
	prctl(PR_SET_NAME, PAGE_PROCESS_NAME);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setpriority(PRIO_PROCESS, 0, 19);
	scoped_fd int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (score >= 0)
		dprintf(score, "1000");
	// At a container's limit the kernel kills all its processes, and so the agent too.
	uint64_t share = memory_use_of((uint32_t)getpid()).room / 2;
	TRY(set_limit(RLIMIT_DATA, min_u64(MAX_MEMORY, share - share / 4)));
	TRY(set_limit(RLIMIT_FSIZE, min_u64(MAX_PAGE_SIZE, share / 4)));
	TRY(set_limit(RLIMIT_CPU, MAX_TIME_NS / NS_PER_S));
	TRY(set_limit(RLIMIT_CORE, 0));
	// So that the page's title is the name alone.
	char *slash = strrchr(path, '/');
	*file_name = slash ? slash + 1 : path;
	scoped_free char *directory = must(strndup(path, (size_t)(*file_name - path)));
	return slash && chdir(directory) < 0 ? error_from_errno(errno, "opening %s", directory)
					     : NULL;
}

static struct error *with_code(struct error *err, int code)
{
	err->code = code;
	return err;
}

// Reads its messages until it closes them by ending. False if it has to be killed.
static bool await_end(int messages_fd, struct buffer *messages, bool (*abandoned)(void *context),
		      void *context)
{
	uint64_t deadline_ns = clock_now_ns() + MAX_TIME_NS;
	while (clock_now_ns() < deadline_ns && !abandoned(context)) {
		char bytes[1024];
		if (poll(&(struct pollfd){ messages_fd, POLLIN, 0 }, 1, POLL_MS) <= 0)
			continue;
		ssize_t got = read(messages_fd, bytes, sizeof(bytes));
		if (got <= 0)
			return true;
		if (messages->size < 64 * KIB)
			buffer_append(messages, bytes, (size_t)got);
	}
	return false;
}

static struct error *explain(int status, const char *messages)
{
	static const char advice[] = "fetch the file, and run `braid report FILE --html OUT`";
	const char *message = strstr(messages, MESSAGE_PREFIX);
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
		return with_code(error_new("its page takes too much time or memory; %s", advice),
				 EFBIG);
	if (strstr(messages, "out of memory") || strstr(messages, strerror(EFBIG)))
		return with_code(
			error_new("its page needs more memory than the agent spares; %s", advice),
			EFBIG);
	if (!message)
		return error_new(PAGE_PROCESS_NAME " failed, with the status %#x", status);
	message += strlen(MESSAGE_PREFIX);
	return with_code(error_new("%.*s", (int)strcspn(message, "\n"), message), EINVAL);
}

struct error *page_process_run(const char *path, bool (*abandoned)(void *context), void *context,
			       int *page_fd)
{
	scoped_fd int page = memfd_create("page", MFD_CLOEXEC);
	int ends[2];
	if (page < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return error_from_errno(errno, "starting " PAGE_PROCESS_NAME);
	scoped_fd int reading = ends[0], writing = ends[1];
	scoped_free char *argument = must_format(PAGE_PROCESS_ARGUMENT "%s", path);
	struct own_program program = { PAGE_PROCESS_NAME, argument, .input_fd = page,
				       .output_fd = page, .error_fd = writing };
	pid_t pid = 0;
	int code = own_program_start(&program, &pid), status = 0;
	if (code)
		return error_from_errno(code, "starting " PAGE_PROCESS_NAME);
	close_fd(&writing);
	scoped_buffer struct buffer messages = { 0 };
	if (!await_end(reading, &messages, abandoned, context))
		kill(pid, SIGKILL);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return error_from_errno(errno, "waiting for " PAGE_PROCESS_NAME);
	bool whole =
		WIFEXITED(status) && (!WEXITSTATUS(status) || WEXITSTATUS(status) == EXIT_DAMAGED);
	if (!whole || lseek(page, 0, SEEK_END) <= 0)
		return explain(status, buffer_text(&messages));
	*page_fd = take_fd(&page);
	return NULL;
}
