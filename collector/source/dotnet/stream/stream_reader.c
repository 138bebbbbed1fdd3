#include "collector/source/dotnet/stream/stream_reader.h"

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "collector/base/log.h"
#include "collector/platform/thread.h"

#define READY_AT_ONCE 64
#define TICK_NS (110 * NS_PER_MS)
// It takes several looks to learn where a new stream's thread idles.
#define EARLY_TICK_NS (40 * NS_PER_MS)
#define CONGESTION_PAUSE_NS NS_PER_MS
// A blocking session holds up the application's threads for as long as we do not read.
#define LONGEST_BLOCK_S 5

struct stream_reader {
	struct dotnet_source *source;
	int epoll_fd, wake_fd;
	pthread_t thread;
	_Atomic bool stopping;
	pthread_mutex_t lock;
	ARRAY(struct stream *) arrived; // Under the lock.
	ARRAY(struct stream *) streams;
	unsigned ticks;
};

void stream_reader_add(struct stream_reader *reader, struct stream *stream)
{
	SCOPED_LOCK(&reader->lock);
	*array_add(&reader->arrived) = stream;
	eventfd_write(reader->wake_fd, 1);
}

static void take_arrivals(struct stream_reader *reader)
{
	eventfd_t ignored;
	eventfd_read(reader->wake_fd, &ignored);
	pthread_mutex_lock(&reader->lock);
	__auto_type arrived = reader->arrived;
	memset(&reader->arrived, 0, sizeof(reader->arrived));
	pthread_mutex_unlock(&reader->lock);
	array_for_each(item, &arrived) {
		struct stream *stream = *item;
		struct epoll_event wanted = { .events = EPOLLIN, .data.ptr = stream };
		if (epoll_ctl(reader->epoll_fd, EPOLL_CTL_ADD, stream->session.fd, &wanted) == 0) {
			*array_add(&reader->streams) = stream;
		} else {
			stream->damage = error_from_errno(errno, "watching the socket");
			stream_end(stream);
		}
	}
	array_deinit(&arrived);
}

static void end(struct stream_reader *reader, struct stream *stream)
{
	epoll_ctl(reader->epoll_fd, EPOLL_CTL_DEL, stream->session.fd, NULL);
	array_for_each(item, &reader->streams) {
		if (*item == stream) {
			*item = reader->streams.items[--reader->streams.count];
			break;
		}
	}
	stream_end(stream);
}

// While the merger is behind, events are best left in the runtime, which counts what it drops. Only
// busy streams wait so: a quiet one is read for as long as the merger has room.
static bool must_wait(struct stream_reader *reader, struct stream *stream)
{
	bool modest = stream_is_modest(stream);
	if (stream->abandoned || stream->discarding ||
	    !(modest ? merger_full(stream->input) : merger_congested(stream->input))) {
		stream->congested_since_ns = 0;
		return false;
	}
	uint64_t now_ns = clock_now_ns();
	stream->congested_since_ns = stream->congested_since_ns ?: now_ns;
	if (stream->blocking && now_ns - stream->congested_since_ns > LONGEST_BLOCK_S * NS_PER_S) {
		stream->discarding = true;
		struct error *err = error_new(
			"the output has stalled for %d s, so the Block session of pid %" PRIu32
			" was ended to let that process run; the trace lacks its last events",
			LONGEST_BLOCK_S, stream->delivery.runtime->pid);
		// Said at once: the recording cannot end until its output moves again.
		log_warning("%s", err->message);
		error_free(err);
		dotnet_source_fail(reader->source, error_new("a Block session was cut short"));
	}
	return true;
}

static void serve_ready(struct stream_reader *reader, int timeout_ms)
{
	struct epoll_event ready[READY_AT_ONCE];
	int count = epoll_wait(reader->epoll_fd, ready, READY_AT_ONCE, timeout_ms);
	bool waited = false;
	for (int i = 0; i < count; i++) {
		struct stream *stream = ready[i].data.ptr;
		if (!stream)
			take_arrivals(reader);
		else if (must_wait(reader, stream))
			waited = true;
		else if (!stream_read_once(stream))
			end(reader, stream);
	}
	if (waited)
		clock_sleep_ns(CONGESTION_PAUSE_NS);
}

static void tick_all(struct stream_reader *reader)
{
	for (size_t i = reader->streams.count; i-- > 0;) {
		struct stream *stream = reader->streams.items[i];
		if (stream->blocking && stream->abandoned)
			end(reader, stream);
		else
			stream_tick(stream, reader->ticks);
	}
	reader->ticks++;
}

static bool is_learning(const struct stream_reader *reader, uint64_t now_ns)
{
	array_for_each(stream, &reader->streams)
		if (stream_is_learning(*stream, now_ns))
			return true;
	return false;
}

static void *run(void *context)
{
	struct stream_reader *reader = context;
	for (uint64_t tick_ns = 0; !reader->stopping;) {
		serve_ready(reader, reader->streams.count ? clock_ms_until(tick_ns) : -1);
		if (clock_now_ns() < tick_ns)
			continue;
		tick_all(reader);
		uint64_t now_ns = clock_now_ns();
		tick_ns = now_ns +
			  pace_wait_ns(reader->source->context->pace,
				       is_learning(reader, now_ns) ? EARLY_TICK_NS : TICK_NS);
	}
	return NULL;
}

struct error *stream_reader_create(struct dotnet_source *source, struct stream_reader **out)
{
	scoped_fd int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	scoped_fd int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct epoll_event wanted = { .events = EPOLLIN };
	if (epoll_fd < 0 || wake_fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, wake_fd, &wanted) < 0)
		return error_from_errno(errno, "preparing to read .NET events");
	scoped_free struct stream_reader *reader = must_make(
		struct stream_reader, source, epoll_fd, wake_fd, .lock = PTHREAD_MUTEX_INITIALIZER);
	TRY(thread_start(&reader->thread, "braid-streams", run, reader));
	take_fd(&epoll_fd);
	take_fd(&wake_fd);
	*out = take_ptr(&reader);
	return NULL;
}

void stream_reader_destroy(struct stream_reader *reader)
{
	if (!reader)
		return;
	reader->stopping = true;
	eventfd_write(reader->wake_fd, 1);
	pthread_join(reader->thread, NULL);
	close_fd(&reader->epoll_fd);
	close_fd(&reader->wake_fd);
	array_deinit(&reader->streams);
	free(reader);
}
