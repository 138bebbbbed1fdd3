#include "collector/symbols/file_part.h"

#include "collector/platform/files/target_file.h"

struct file_part file_part_of(const int *fd)
{
	struct stat status;
	if (!file_status(*fd, &status) || !S_ISREG(status.st_mode))
		return (struct file_part){ 0 };
	return (struct file_part){ .fd = fd, .size = (uint64_t)status.st_size };
}

struct file_part file_part_slice(struct file_part part, uint64_t offset, uint64_t size)
{
	if (offset > part.size || size > part.size - offset)
		return (struct file_part){ 0 };
	return (struct file_part){ part.fd, part.offset + offset, size };
}

struct cursor file_part_read(struct file_part part, uint64_t offset, void *storage, size_t size)
{
	part = file_part_slice(part, offset, size);
	if (!part.size)
		return (struct cursor){ .failed = true };
	for (size_t done = 0; done < size;) {
		ssize_t count = target_file_read(*part.fd, (char *)storage + done, size - done,
						 part.offset + done);
		if (count <= 0)
			return (struct cursor){ .failed = true };
		done += (size_t)count;
	}
	return cursor_of(storage, size);
}

struct cursor file_part_read_some(struct file_part part, uint64_t offset, void *storage,
				  size_t size)
{
	return file_part_read(part, offset, storage, min_u64(size, sub_or_zero(part.size, offset)));
}

bool file_part_read_nth(struct file_part part, uint64_t offset, size_t index, void *entry,
			size_t size)
{
	return !file_part_read(part, offset + index * size, entry, size).failed;
}

struct cursor file_part_load(struct file_part part, size_t max_size, struct buffer *storage)
{
	storage->size = 0;
	uint8_t *room = part.size <= max_size ? buffer_reserve(storage, part.size) : NULL;
	if (!room)
		return (struct cursor){ .failed = true };
	return file_part_read(part, 0, room, part.size);
}

bool file_part_append_string(struct file_part part, uint64_t offset, struct buffer *out)
{
	uint8_t chunk[256];
	for (size_t done = 0; done < FILE_STRING_MAX; done += sizeof(chunk)) {
		struct cursor read = file_part_read_some(part, offset + done, chunk, sizeof(chunk));
		if (read.failed)
			return false;
		size_t length = strnlen((const char *)chunk, read.size);
		buffer_append(out, chunk, length);
		if (length < read.size)
			return true;
	}
	return false;
}
