#include "collector/platform/perf/ring.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "collector/base/memory.h"

int perf_open(const struct perf_event_attr *attr, int pid, int cpu)
{
	struct perf_event_attr timed = *attr;
	timed.size = sizeof(timed);
	timed.use_clockid = 1;
	timed.clockid = CLOCK_MONOTONIC;
	return (int)syscall(SYS_perf_event_open, &timed, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

struct error *perf_ring_open(struct perf_ring *ring, const struct perf_event_attr *attr, int pid,
			     int cpu, size_t size)
{
	*ring = (struct perf_ring){ .fd = -1 };
	size_t page_size = (size_t)getpagesize(), data_size = page_size;
	while (data_size < size)
		data_size *= 2;
	scoped_fd int fd = perf_open(attr, pid, cpu);
	if (fd < 0)
		return error_from_errno(errno, "opening a perf event");
	uint8_t *memory =
		mmap(NULL, page_size + data_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_from_errno(
			errno, "mapping a perf ring of %zu KiB%s", data_size / KIB,
			errno == EPERM ? ", which takes CAP_IPC_LOCK or a higher `ulimit -l`" : "");
	ring->fd = take_fd(&fd);
	ring->page = (struct perf_event_mmap_page *)memory;
	ring->data = memory + page_size;
	ring->size = data_size;
	return NULL;
}

void perf_ring_close(struct perf_ring *ring)
{
	if (!ring->page)
		return;
	munmap(ring->page, (size_t)getpagesize() + ring->size);
	close_fd(&ring->fd);
	buffer_deinit(&ring->wrapped);
	ring->page = NULL;
}

struct error *perf_ring_share(struct perf_ring *ring, int event_fd)
{
	if (ioctl(event_fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
		return error_from_errno(errno, "sharing a perf ring");
	return NULL;
}

static const uint8_t *contiguous(struct perf_ring *ring, size_t offset, size_t size)
{
	if (likely(offset + size <= ring->size))
		return ring->data + offset;
	uint8_t *joined = must(buffer_reserve(&ring->wrapped, size));
	size_t first = ring->size - offset;
	memcpy(joined, ring->data + offset, first);
	memcpy(joined + first, ring->data, size - first);
	return joined;
}

size_t perf_ring_drain(struct perf_ring *ring, perf_record_handler *handle, void *context)
{
	if (!ring->page)
		return 0;
	uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
	uint64_t first = ring->page->data_tail;
	for (uint64_t tail = first; tail < head;) {
		// Records are multiples of eight bytes, so a header never wraps.
		size_t offset = tail & (ring->size - 1);
		struct perf_event_header header;
		memcpy(&header, ring->data + offset, sizeof(header));
		if (header.size < sizeof(header) || header.size > head - tail)
			break;
		const uint8_t *bytes = contiguous(ring, offset, header.size);
		struct cursor body =
			cursor_of(bytes + sizeof(header), header.size - sizeof(header));
		handle(context, &header, &body);
		tail += header.size;
		__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	}
	__atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
	return head - first;
}
