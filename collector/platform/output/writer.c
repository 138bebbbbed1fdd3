#include "collector/platform/output/writer.h"

#include <liburing.h>
#include <limits.h>
#include <poll.h>

#include "collector/base/lock.h"
#include "collector/base/memory.h"
#include "collector/platform/thread.h"

#define POLL_STEP_MS 100

struct output_writer {
	int fd;
	bool positioned;
	uint64_t stall_limit_ns;
	struct write_job job; // What is left of it.

	bool has_ring;
	struct io_uring ring;
	unsigned in_flight;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool busy;
	_Atomic bool stopping;
	int code;
};

static void part_advance(struct write_part *part, size_t size)
{
	part->bytes.data += size;
	part->bytes.size -= size;
	part->offset += size;
}

static int wait_for_room(const struct output_writer *writer)
{
	uint64_t start_ns = clock_now_ns();
	while (!writer->stopping) {
		if (poll(&(struct pollfd){ writer->fd, POLLOUT, 0 }, 1, POLL_STEP_MS) > 0)
			return 0;
		if (writer->stall_limit_ns && clock_now_ns() - start_ns > writer->stall_limit_ns)
			return ETIMEDOUT;
	}
	return ECANCELED;
}

static ssize_t write_some(const struct output_writer *writer, const struct write_part *part)
{
	if (writer->positioned)
		return pwrite(writer->fd, part->bytes.data, part->bytes.size, (off_t)part->offset);
	errno = wait_for_room(writer);
	if (errno)
		return -1;
	// The pipe is shared, so it cannot be made non-blocking; but this much never blocks.
	size_t limit = writer->stall_limit_ns ? PIPE_BUF : SIZE_MAX;
	return write(writer->fd, part->bytes.data, min_u64(part->bytes.size, limit));
}

static int write_rest(struct output_writer *writer)
{
	for (size_t i = 0; i < ARRAY_SIZE(writer->job.parts); i++) {
		for (struct write_part *part = &writer->job.parts[i]; part->bytes.size;) {
			ssize_t written = write_some(writer, part);
			if (written > 0)
				part_advance(part, (size_t)written);
			else if (!written || (errno != EINTR && errno != EAGAIN))
				return written ? errno : EIO;
		}
	}
	return 0;
}

static void *run_thread(void *context)
{
	struct output_writer *writer = context;
	pthread_mutex_lock(&writer->lock);
	while (!writer->stopping) {
		if (!writer->busy) {
			pthread_cond_wait(&writer->changed, &writer->lock);
			continue;
		}
		pthread_mutex_unlock(&writer->lock);
		int code = write_rest(writer);
		pthread_mutex_lock(&writer->lock);
		writer->code = code;
		writer->busy = false;
		pthread_cond_broadcast(&writer->changed);
	}
	pthread_mutex_unlock(&writer->lock);
	return NULL;
}

struct error *output_writer_create(int fd, bool positioned, uint64_t stall_limit_ns,
				   struct output_writer **out)
{
	scoped_free struct output_writer *writer =
		must_make(struct output_writer, .fd = fd, .positioned = positioned,
			  .stall_limit_ns = stall_limit_ns, .lock = PTHREAD_MUTEX_INITIALIZER,
			  .changed = PTHREAD_COND_INITIALIZER);
	writer->has_ring = positioned && io_uring_queue_init(ARRAY_SIZE(writer->job.parts),
							     &writer->ring, 0) == 0;
	if (!writer->has_ring)
		TRY(thread_start(&writer->thread, "braid-output", run_thread, writer));
	*out = take_ptr(&writer);
	return NULL;
}

static void submit_to_ring(struct output_writer *writer)
{
	struct write_part *parts = writer->job.parts;
	unsigned count = parts[1].bytes.size ? 2 : 1;
	// Entries that an earlier, failed submission left behind must never be sent.
	if (io_uring_sq_ready(&writer->ring))
		return;
	for (unsigned i = 0; i < count; i++) {
		struct io_uring_sqe *entry = io_uring_get_sqe(&writer->ring);
		io_uring_prep_write(entry, writer->fd, parts[i].bytes.data,
				    (unsigned)parts[i].bytes.size, parts[i].offset);
		io_uring_sqe_set_data(entry, &parts[i]);
		io_uring_sqe_set_flags(entry, i + 1 < count ? IOSQE_IO_LINK : 0);
	}
	int submitted = io_uring_submit(&writer->ring);
	writer->in_flight = submitted > 0 ? (unsigned)submitted : 0;
}

// Whatever the ring leaves undone is written directly, which also gives the real errno.
static bool poll_ring(struct output_writer *writer, bool wait, int *code)
{
	while (writer->in_flight) {
		struct io_uring_cqe *done;
		int result = wait ? io_uring_wait_cqe(&writer->ring, &done)
				  : io_uring_peek_cqe(&writer->ring, &done);
		if (result == -EINTR)
			continue;
		if (result < 0) {
			*code = -result;
			return wait;
		}
		if (done->res > 0)
			part_advance(io_uring_cqe_get_data(done), (size_t)done->res);
		io_uring_cqe_seen(&writer->ring, done);
		writer->in_flight--;
	}
	*code = write_rest(writer);
	return true;
}

void output_writer_start(struct output_writer *writer, const struct write_job *job)
{
	writer->job = *job;
	if (writer->has_ring) {
		submit_to_ring(writer);
		return;
	}
	SCOPED_LOCK(&writer->lock);
	writer->busy = true;
	pthread_cond_broadcast(&writer->changed);
}

bool output_writer_poll(struct output_writer *writer, bool wait, int *code)
{
	if (writer->has_ring)
		return poll_ring(writer, wait, code);
	SCOPED_LOCK(&writer->lock);
	while (wait && writer->busy)
		pthread_cond_wait(&writer->changed, &writer->lock);
	bool ended = !writer->busy;
	*code = writer->code;
	return ended;
}

void output_writer_destroy(struct output_writer *writer)
{
	if (!writer)
		return;
	if (writer->has_ring) {
		if (writer->in_flight)
			poll_ring(writer, true, &writer->code);
		io_uring_queue_exit(&writer->ring);
	} else {
		pthread_mutex_lock(&writer->lock);
		writer->stopping = true;
		pthread_cond_broadcast(&writer->changed);
		pthread_mutex_unlock(&writer->lock);
		pthread_join(writer->thread, NULL);
	}
	free(writer);
}
