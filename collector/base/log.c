#include "collector/base/log.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "collector/base/lock.h"
#include "collector/base/text.h"

#define ERASE_LINE "\r\033[K"

// There is one standard error, so its state is the program's.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	int fd;
	bool is_socket;
	uint64_t wait_ns; // 0 for no limit.
	bool stalled; // The last wait was in vain, so nobody waits until it takes something again.
	bool status_shown, in_line;
	uint64_t dropped, dropped_untold;
} stream = { .fd = STDERR_FILENO };

static bool write_whole(struct span bytes)
{
	uint64_t deadline_ns = stream.stalled ? 0 : clock_now_ns() + stream.wait_ns;
	while (bytes.size) {
		struct pollfd room = { stream.fd, POLLOUT, 0 };
		if (poll(&room, 1, stream.wait_ns ? clock_ms_until(deadline_ns) : -1) == 0) {
			stream.stalled = true;
			return false;
		}
		// A pipe with any room takes this much at once.
		size_t size = min_u64(bytes.size, PIPE_BUF);
		ssize_t written = stream.is_socket ? send(stream.fd, bytes.data, size, MSG_DONTWAIT)
						   : write(stream.fd, bytes.data, size);
		if (written < 0 && (errno == EINTR || errno == EAGAIN) &&
		    (!stream.wait_ns || clock_now_ns() < deadline_ns))
			continue;
		if (written <= 0)
			return false;
		stream.in_line = bytes.data[written - 1] != '\n';
		bytes = (struct span){ bytes.data + written, bytes.size - (size_t)written };
	}
	stream.stalled = false;
	return true;
}

static void emit(const char *prefix, bool is_status, size_t width, const char *format,
		 va_list arguments)
{
	char message[4096];
	vsnprintf(message, sizeof(message), format, arguments);
	scoped_buffer struct buffer line = { 0 };
	text_append_printable(&line, span_of(message));
	line.size = min_u64(line.size, width);

	SCOPED_LOCK(&lock);
	scoped_buffer struct buffer text = { 0 };
	if (stream.in_line)
		buffer_puts(&text, stream.status_shown ? ERASE_LINE : "\n");
	if (stream.dropped_untold)
		buffer_printf(&text,
			      "braid: warning: dropped %s that standard error did not take\n",
			      text_counted(stream.dropped_untold, "message").text);
	buffer_printf(&text, "%s%s%s", prefix, line.failed ? "out of memory" : buffer_text(&line),
		      is_status ? "" : "\n");
	if (write_whole(text.failed ? span_of("braid: out of memory\n") : buffer_span(&text))) {
		stream.status_shown = is_status;
		stream.dropped_untold = 0;
	} else if (!is_status) {
		stream.dropped++;
		stream.dropped_untold++;
	}
}

#define EMIT_FROM_ARGUMENTS(prefix, is_status, width)              \
	do {                                                       \
		va_list arguments;                                 \
		va_start(arguments, format);                       \
		emit(prefix, is_status, width, format, arguments); \
		va_end(arguments);                                 \
	} while (0)

void log_info(const char *format, ...)
{
	EMIT_FROM_ARGUMENTS("braid: ", false, SIZE_MAX);
}

void log_warning(const char *format, ...)
{
	EMIT_FROM_ARGUMENTS("braid: warning: ", false, SIZE_MAX);
}

void log_debug(const char *format, ...)
{
	if (getenv("BRAID_DEBUG"))
		EMIT_FROM_ARGUMENTS("braid: debug: ", false, SIZE_MAX);
}

void log_error(struct error *err)
{
	if (err)
		log_info("error: %s", err->message);
	error_free(err);
}

void log_error_as_warning(struct error *err)
{
	if (err)
		log_warning("%s", err->message);
	error_free(err);
}

void log_status(const char *format, ...)
{
	struct winsize terminal;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) == 0)
		EMIT_FROM_ARGUMENTS("", true, (terminal.ws_col ?: 80) - 1u);
}

void log_status_clear(void)
{
	SCOPED_LOCK(&lock);
	if (stream.status_shown && write_whole(span_of(ERASE_LINE)))
		stream.status_shown = stream.in_line = false;
}

void log_limit_wait(uint64_t wait_ns)
{
	SCOPED_LOCK(&lock);
	stream.wait_ns = wait_ns;
	stream.stalled = false;
	struct stat status;
	if (stream.fd != STDERR_FILENO || fstat(STDERR_FILENO, &status) < 0)
		return;
	stream.is_socket = S_ISSOCK(status.st_mode);
	// Another writer may take the room that poll saw. O_NONBLOCK on the description that we
	// share with it would make its writes fail, so we open one of our own.
	int own = S_ISFIFO(status.st_mode) || isatty(STDERR_FILENO)
			  ? open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
			  : -1;
	if (own >= 0)
		stream.fd = own;
}

uint64_t log_dropped_count(void)
{
	SCOPED_LOCK(&lock);
	return stream.dropped;
}
