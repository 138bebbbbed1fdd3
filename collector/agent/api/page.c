// An artifact as its HTML report. A page is in memory until it has been sent, so there is one at a
// time.
#include <stdatomic.h>

#include "collector/agent/api/page_process.h"
#include "collector/agent/api/routes.h"
#include "collector/base/clock.h"

#define MAX_WAIT_NS (5 * NS_PER_S)
#define POLL_NS (50 * NS_PER_MS)

struct page {
	struct http_stream stream;
	struct agent *agent;
	int fd;
};

static struct error *check_kind(const char *name)
{
	struct span ending = span_of(artifact_name_ending(name));
	if (!span_starts_with(ending, ".nettrace") && !span_starts_with(ending, ".gcdump"))
		return error_usage("%s has no page; only traces and heap dumps do", name);
	if (span_ends_with(ending, ".age"))
		return error_usage("%s is encrypted, and the agent has no key; fetch it, and run "
				   "`braid report` where the key is",
				   name);
	return NULL;
}

static bool take_turn(struct agent *agent)
{
	uint64_t deadline_ns = clock_now_ns() + MAX_WAIT_NS;
	while (atomic_exchange(&agent->has_page, true)) {
		if (clock_now_ns() > deadline_ns || recorder_stopping(agent->recorder))
			return false;
		clock_sleep_ns(POLL_NS);
	}
	return true;
}

static bool is_abandoned(void *context)
{
	const struct page *page = context;
	return recorder_stopping(page->agent->recorder) || http_client_gone(page->stream.request);
}

static ssize_t read_page(struct http_stream *stream, uint64_t offset, char *bytes, size_t size)
{
	return pread(CONTAINER_OF(stream, struct page, stream)->fd, bytes, size, (off_t)offset);
}

static void close_page(struct http_stream *stream)
{
	struct page *page = CONTAINER_OF(stream, struct page, stream);
	close_fd(&page->fd);
	page->agent->has_page = false;
	free(page);
}

void reply_with_page(struct agent *agent, struct http_request *request, const char *name)
{
	if (http_reply_if_failed(request, check_kind(name)))
		return;
	if (!take_turn(agent))
		return http_reply_error(request, 429, error_new("another page is under way"));
	struct page *page =
		must_make(struct page, { read_page, close_page, request }, agent, .fd = -1);
	scoped_free char *path = must_format("%s/%s", agent->config->output.directory, name);
	struct error *err = page_process_run(path, is_abandoned, page, &page->fd);
	if (err) {
		close_page(&page->stream);
		unsigned status = err->code == EFBIG || err->code == EINVAL ? 422 : 500;
		return http_reply_error(request, status, err);
	}
	http_reply_stream(request, "text/html; charset=utf-8", &page->stream);
	http_add_header(request, "Content-Disposition", "inline; filename=%.*s.html",
			(int)(artifact_name_ending(name) - name), name);
}
