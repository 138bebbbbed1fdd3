#include "collector/output/printer.h"

#include "collector/base/memory.h"

static struct error *handle_failure(struct sink *sink)
{
	int code = errno;
	clearerr(stdout);
	sink->done = true;
	return code == EPIPE ? NULL : error_from_errno(code, "writing to standard output");
}

struct error *printer_write(struct sink *sink, struct buffer *text)
{
	must_be_whole(text);
	size_t size = text->size;
	text->size = 0;
	if (size && fwrite(text->data, 1, size, stdout) != size)
		return handle_failure(sink);
	// A sink that is done is not advanced, and stopping a recording takes a while.
	return sink->done ? printer_flush(sink) : NULL;
}

struct error *printer_flush(struct sink *sink)
{
	return fflush(stdout) == 0 ? NULL : handle_failure(sink);
}
