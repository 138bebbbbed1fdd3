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
#define EARLY_FOR_NS NS_PER_S
#define CONGESTION_PAUSE_NS NS_PER_MS
// A blocking session holds up the application's threads for as long as we do not read.
#define LONGEST_BLOCK_S 5

struct stream_pump {
	struct dotnet_source *source;
	int epoll_fd, wake_fd;
	pthread_t thread;
	_Atomic bool stopping;
	pthread_mutex_t lock;
	ARRAY(struct stream *) arrived; // Under the lock.
	ARRAY(struct stream *) streams;
	uint64_t early_until_ns;
};

void stream_pump_add(struct stream_pump *pump, struct stream *stream)
{
	SCOPED_LOCK(&pump->lock);
	*array_add(&pump->arrived) = stream;
	eventfd_write(pump->wake_fd, 1);
}

static void take_arrivals(struct stream_pump *pump)
{
	eventfd_t ignored;
	eventfd_read(pump->wake_fd, &ignored);
	pthread_mutex_lock(&pump->lock);
	__auto_type arrived = pump->arrived;
	memset(&pump->arrived, 0, sizeof(pump->arrived));
	pthread_mutex_unlock(&pump->lock);
	array_for_each(item, &arrived) {
		struct stream *stream = *item;
		struct epoll_event wanted = { .events = EPOLLIN, .data.ptr = stream };
		if (epoll_ctl(pump->epoll_fd, EPOLL_CTL_ADD, stream->session.fd, &wanted) == 0) {
			*array_add(&pump->streams) = stream;
			pump->early_until_ns = clock_now_ns() + EARLY_FOR_NS;
		} else {
			stream->damage = error_from_errno(errno, "watching the socket");
			stream_end(stream);
		}
	}
	array_deinit(&arrived);
}

static void end(struct stream_pump *pump, struct stream *stream)
{
	epoll_ctl(pump->epoll_fd, EPOLL_CTL_DEL, stream->session.fd, NULL);
	array_for_each(item, &pump->streams) {
		if (*item == stream) {
			*item = pump->streams.items[--pump->streams.count];
			break;
		}
	}
	stream_end(stream);
}

// While the merger is behind, events are best left in the runtime, which counts what it drops.
// That is for the floods: a stream with little to say is read for as long as there is room.
static bool must_wait(struct stream_pump *pump, struct stream *stream)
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
		dotnet_source_fail(pump->source, error_new("a Block session was cut short"));
	}
	return true;
}

static void serve_ready(struct stream_pump *pump, int timeout_ms)
{
	struct epoll_event ready[READY_AT_ONCE];
	int count = epoll_wait(pump->epoll_fd, ready, READY_AT_ONCE, timeout_ms);
	bool waited = false;
	for (int i = 0; i < count; i++) {
		struct stream *stream = ready[i].data.ptr;
		if (!stream)
			take_arrivals(pump);
		else if (must_wait(pump, stream))
			waited = true;
		else if (!stream_pump_once(stream))
			end(pump, stream);
	}
	if (waited)
		clock_sleep_ns(CONGESTION_PAUSE_NS);
}

static void tick_all(struct stream_pump *pump)
{
	for (size_t i = pump->streams.count; i-- > 0;) {
		struct stream *stream = pump->streams.items[i];
		if (stream->blocking && stream->abandoned)
			end(pump, stream);
		else
			stream_tick(stream);
	}
}

static void *run(void *context)
{
	struct stream_pump *pump = context;
	for (uint64_t tick_ns = 0; !pump->stopping;) {
		serve_ready(pump, pump->streams.count ? clock_ms_until(tick_ns) : -1);
		if (clock_now_ns() < tick_ns)
			continue;
		tick_all(pump);
		uint64_t now_ns = clock_now_ns();
		tick_ns = now_ns +
			  pace_wait_ns(pump->source->context->pace,
				       now_ns < pump->early_until_ns ? EARLY_TICK_NS : TICK_NS);
	}
	return NULL;
}

struct error *stream_pump_create(struct dotnet_source *source, struct stream_pump **out)
{
	scoped_fd int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	scoped_fd int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct epoll_event wanted = { .events = EPOLLIN };
	if (epoll_fd < 0 || wake_fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, wake_fd, &wanted) < 0)
		return error_from_errno(errno, "preparing to read .NET events");
	scoped_free struct stream_pump *pump = must_new(struct stream_pump);
	*pump = (struct stream_pump){ source, epoll_fd, wake_fd,
				      .lock = PTHREAD_MUTEX_INITIALIZER };
	TRY(thread_start(&pump->thread, "braid-streams", run, pump));
	take_fd(&epoll_fd);
	take_fd(&wake_fd);
	*out = take_ptr(&pump);
	return NULL;
}

void stream_pump_destroy(struct stream_pump *pump)
{
	if (!pump)
		return;
	pump->stopping = true;
	eventfd_write(pump->wake_fd, 1);
	pthread_join(pump->thread, NULL);
	close_fd(&pump->epoll_fd);
	close_fd(&pump->wake_fd);
	array_deinit(&pump->streams);
	free(pump);
}
