#include "collector/platform/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/ioctl.h>

#include "collector/record/text.h"

#define ERASE_LINE "\r\033[K"

// There is one standard error, so its state is the program's.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool status_shown;

static void emit(const char *prefix, bool is_status, size_t width, const char *format,
		 va_list arguments)
{
	char message[4096];
	vsnprintf(message, sizeof(message), format, arguments);
	scoped_buffer struct buffer line = { 0 };
	text_append_printable(&line, span_of(message));
	line.size = min_u64(line.size, width);

	pthread_mutex_lock(&lock);
	fprintf(stderr, "%s%s%s%s", status_shown ? ERASE_LINE : "", prefix,
		line.failed ? "out of memory" : buffer_text(&line), is_status ? "" : "\n");
	status_shown = is_status;
	pthread_mutex_unlock(&lock);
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
	pthread_mutex_lock(&lock);
	if (status_shown)
		fputs(ERASE_LINE, stderr);
	status_shown = false;
	pthread_mutex_unlock(&lock);
}
