// A perf event and the ring that the kernel writes its records to. One thread at a time.
#pragma once

#include <linux/perf_event.h>

#include "nettrace/base/buffer.h"
#include "nettrace/base/error.h"

// perf_event_open on CLOCK_MONOTONIC and close-on-exec: a descriptor, or -1 with errno set.
int perf_open(const struct perf_event_attr *attr, int pid, int cpu);

struct perf_ring {
	int fd;
	struct perf_event_mmap_page *page;
	const uint8_t *data;
	size_t size;
	struct buffer wrapped; // A record that runs over the ring's end is joined here.
};

// Opens an event with a ring of `size` bytes, rounded up to a power of two pages. The error's code
// is ENODEV for a CPU that is offline.
struct error *perf_ring_open(struct perf_ring *ring, const struct perf_event_attr *attr, int pid,
			     int cpu, size_t size);
void perf_ring_close(struct perf_ring *ring); // Accepts one that is all zeros, or closed.
// Sends the records of another event on the same CPU to this ring.
struct error *perf_ring_share(struct perf_ring *ring, int event_fd);

// `body` is what follows the header, and is borrowed for the call.
typedef void perf_record_handler(void *context, const struct perf_event_header *header,
				 struct cursor *body);
// Hands over and frees what the ring holds now. Returns the bytes that were in it.
size_t perf_ring_drain(struct perf_ring *ring, perf_record_handler *handle, void *context);
