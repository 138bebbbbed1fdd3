#include "nettrace/wrap/file_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#define COPY_SIZE (256 * KIB)
#define MAX_REMEMBERED_SIZE (20 * MIB)

struct file_stream {
	struct byte_stream stream;
	int fd;
	bool regular, remembering;
	uint64_t start, position; // Standard input need not begin at 0.
	struct buffer remembered;
};

static struct file_stream *file_of(const struct byte_stream *stream)
{
	return CONTAINER_OF(stream, struct file_stream, stream);
}

static ssize_t read_pipe(int fd, uint8_t *bytes, size_t size)
{
	for (;;) {
		ssize_t got = read(fd, bytes, size);
		if (got >= 0 || (errno != EINTR && errno != EAGAIN))
			return got;
		poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1);
	}
}

static struct error *read_file(struct byte_stream *stream, uint8_t *bytes, size_t size, size_t *got)
{
	struct file_stream *file = file_of(stream);
	ssize_t result =
		file->regular ? pread(file->fd, bytes, size, (off_t)(file->start + file->position))
			      : read_pipe(file->fd, bytes, size);
	*got = result < 0 ? 0 : (size_t)result;
	if (result < 0)
		return error_from_errno(errno, "reading");
	file->position += *got;
	if (file->position > MAX_REMEMBERED_SIZE)
		file_stream_stop_remembering(stream);
	if (file->remembering)
		buffer_append(&file->remembered, bytes, *got);
	return NULL;
}

static uint64_t size_of_file(struct byte_stream *stream)
{
	const struct file_stream *file = file_of(stream);
	struct stat info;
	if (!file->regular || fstat(file->fd, &info) < 0)
		return 0;
	return sub_or_zero((uint64_t)info.st_size, file->start);
}

static bool seek_in_file(struct byte_stream *stream, uint64_t offset)
{
	struct file_stream *file = file_of(stream);
	if (!file->regular || offset > size_of_file(stream))
		return false;
	file->position = offset;
	return true;
}

static void deinit_file(struct byte_stream *stream)
{
	struct file_stream *file = file_of(stream);
	close_fd(&file->fd);
	buffer_deinit(&file->remembered);
}

// Takes over the descriptor, which may be -1 with errno set.
static struct error *stream_of_fd(int fd, struct byte_stream **out)
{
	static const struct byte_stream_ops ops = { read_file, size_of_file, seek_in_file,
						    deinit_file };
	scoped_fd int owned = fd;
	struct stat info;
	if (fd < 0 || fstat(fd, &info) < 0)
		return error_from_errno(errno, "opening it");
	struct file_stream *file = malloc(sizeof(*file));
	if (!file)
		return error_no_memory();
	off_t start = lseek(fd, 0, SEEK_CUR);
	bool regular = S_ISREG(info.st_mode) && start >= 0;
	*file = (struct file_stream){ .stream.ops = &ops,
				      .fd = take_fd(&owned),
				      .regular = regular,
				      .remembering = !regular,
				      .start = regular ? (uint64_t)start : 0 };
	*out = &file->stream;
	return NULL;
}

struct error *file_stream_open(const char *path, struct byte_stream **out)
{
	if (strcmp(path, "-") == 0)
		return stream_of_fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), out);
	return stream_of_fd(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY), out);
}

void file_stream_stop_remembering(struct byte_stream *stream)
{
	file_of(stream)->remembering = false;
	buffer_deinit(&file_of(stream)->remembered);
}

static int write_fully(int fd, struct span bytes)
{
	for (size_t done = 0; done < bytes.size;) {
		ssize_t written = write(fd, bytes.data + done, bytes.size - done);
		if (written < 0 && errno != EINTR)
			return errno;
		done += written < 0 ? 0 : (size_t)written;
	}
	return 0;
}

static int copy_pipe(struct file_stream *file, int copy)
{
	struct buffer *buffer = &file->remembered;
	if (!buffer_reserve(buffer, COPY_SIZE) || buffer->failed)
		return ENOMEM;
	for (;;) {
		int code = write_fully(copy, buffer_span(buffer));
		if (code)
			return code;
		ssize_t got = read_pipe(file->fd, buffer->data, COPY_SIZE);
		if (got <= 0)
			return got ? errno : 0;
		buffer->size = (size_t)got;
	}
}

struct error *file_stream_spool(struct byte_stream *stream)
{
	struct file_stream *file = file_of(stream);
	if (!file->remembering)
		return NULL;
	const char *directory = secure_getenv("TMPDIR") ?: P_tmpdir;
	scoped_free char *path = NULL;
	if (asprintf(&path, "%s/nettrace-XXXXXX", directory) < 0) {
		path = NULL;
		return error_no_memory();
	}
	scoped_fd int copy = mkostemp(path, O_CLOEXEC);
	int code = copy < 0 || unlink(path) < 0 ? errno : copy_pipe(file, copy);
	if (code)
		return error_from_errno(code, "copying the pipe to %s, to read it twice",
					directory);
	close_fd(&file->fd);
	file->fd = take_fd(&copy);
	file->regular = true;
	file_stream_stop_remembering(stream);
	return NULL;
}

struct error *file_stream_reopen(struct byte_stream *stream, struct byte_stream **out)
{
	const struct file_stream *file = file_of(stream);
	*out = NULL;
	if (!file->regular)
		return NULL;
	TRY(stream_of_fd(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), out));
	file_of(*out)->start = file->start;
	return NULL;
}

uint64_t file_stream_position(const struct byte_stream *stream)
{
	return file_of(stream)->position;
}
