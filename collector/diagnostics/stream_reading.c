#include "collector/diagnostics/stream_reading.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "collector/base/memory.h"

#define SMALLEST_PIECE (4 * KIB)
#define LARGEST_PIECE (256 * KIB)

bool stream_read(int fd, struct nettrace_reader *reader)
{
	// Asking first keeps the buffers of quiet streams small, of which there may be hundreds.
	int waiting = 0;
	ioctl(fd, FIONREAD, &waiting);
	size_t size = min_u64(max_u64((size_t)waiting, SMALLEST_PIECE), LARGEST_PIECE);
	ssize_t got = read(fd, must(nettrace_reader_space(reader, size)), size);
	bool closed = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
	if (got > 0)
		nettrace_reader_commit(reader, (size_t)got);
	if (closed)
		nettrace_reader_end_input(reader);
	return !closed;
}

bool stream_hung_up(int fd)
{
	struct pollfd state = { .fd = fd, .events = POLLRDHUP };
	return poll(&state, 1, 0) > 0;
}
