// Bytes as a file, for the parsers that read through a descriptor.
#pragma once

#include <sys/mman.h>

#include "nettrace/base/util.h"

static inline int memory_file(const void *data, size_t size)
{
	int fd = memfd_create("test", MFD_CLOEXEC);
	if (fd < 0 || write(fd, data, size) != (ssize_t)size)
		abort();
	return fd;
}
