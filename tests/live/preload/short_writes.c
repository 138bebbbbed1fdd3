// Preloaded into braid: every positioned write takes only a part of its bytes, or is interrupted.
#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	static atomic_uint count;
	if (++count % 5 == 0) {
		errno = EINTR;
		return -1;
	}
	return syscall(SYS_pwrite64, fd, buf, (n + 1) / 2, offset);
}
