#include "collector/platform/output/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

#include "collector/base/clock.h"
#include "collector/base/memory.h"

static struct error *check_not_input(const struct stat *target,
				     const struct output_options *options)
{
	for (size_t i = 0; i < options->input_count && S_ISREG(target->st_mode); i++) {
		const char *path = options->inputs[i];
		struct stat input;
		int result =
			strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(path, &input);
		if (result == 0 && input.st_dev == target->st_dev && input.st_ino == target->st_ino)
			return error_usage("it is also an input, and inputs are never overwritten");
	}
	return NULL;
}

static struct error *open_standard_output(struct output_file *file,
					  const struct output_options *options)
{
	struct stat target;
	file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (file->fd < 0 || fstat(file->fd, &target) < 0)
		return error_from_errno(errno, "opening it");
	off_t start = lseek(file->fd, 0, SEEK_CUR);
	file->positioned =
		S_ISREG(target.st_mode) && start >= 0 && !(fcntl(file->fd, F_GETFL) & O_APPEND);
	file->start = file->positioned ? (uint64_t)start : 0;
	return check_not_input(&target, options);
}

static struct error *open_in_place(struct output_file *file, const char *path,
				   const struct stat *old, const struct output_options *options)
{
	file->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	if (file->fd < 0)
		return error_from_errno(errno, "opening it");
	file->positioned = file->in_place = S_ISREG(old->st_mode);
	if (file->in_place && options->secret && fchmod(file->fd, 0600) < 0)
		return error_from_errno(errno, "making it private");
	return NULL;
}

static char *directory_of(const char *path)
{
	scoped_free char *copy = must_strdup(path);
	return must_strdup(dirname(copy));
}

static char *temporary_path_beside(const char *path)
{
	scoped_free char *directory = directory_of(path);
	return must_format("%s/.braid-%d-%" PRIx64, directory, gettid(), clock_now_ns());
}

// A file without a name leaves nothing behind if we are killed. Naming it takes /proc.
static int create_beside(struct output_file *file, mode_t mode)
{
	scoped_free char *directory = directory_of(file->final_path);
	if (access("/proc/self/fd", X_OK) == 0)
		file->fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (file->fd >= 0)
		return 0;
	scoped_free char *path = temporary_path_beside(file->final_path);
	file->fd = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
	if (file->fd < 0)
		return errno;
	file->temporary_path = take_ptr(&path);
	return 0;
}

// A rename cannot replace a file that is a mount point, or one that is named by a descriptor.
static bool can_be_replaced(const char *path, const char *real_path)
{
	struct statx info;
	if (!real_path || strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0)
		return false;
	scoped_free char *directory = directory_of(real_path);
	return access(directory, W_OK) == 0 && !(statx(AT_FDCWD, real_path, 0, 0, &info) == 0 &&
						 (info.stx_attributes & STATX_ATTR_MOUNT_ROOT));
}

static struct error *open_existing(struct output_file *file, const char *path,
				   const struct stat *old, const struct output_options *options)
{
	if (S_ISDIR(old->st_mode))
		return error_usage("it is a directory");
	TRY(check_not_input(old, options));
	if (options->exclusive)
		return error_from_errno(EEXIST, "creating it");
	scoped_free char *real_path = realpath(path, NULL);
	if (!S_ISREG(old->st_mode) || !can_be_replaced(path, real_path))
		return open_in_place(file, path, old, options);
	file->final_path = take_ptr(&real_path);
	file->positioned = true;
	int code = access(path, W_OK) < 0
			   ? errno
			   : create_beside(file, options->secret ? 0600 : old->st_mode & 0666);
	return code ? error_from_errno(code, "replacing it") : NULL;
}

struct error *output_file_open(struct output_file *file, const char *path,
			       const struct output_options *options)
{
	*file = (struct output_file){ .fd = -1, .exclusive = options->exclusive };
	if (strcmp(path, "-") == 0)
		return open_standard_output(file, options);
	struct stat old;
	if (stat(path, &old) == 0)
		return open_existing(file, path, &old, options);
	if (errno != ENOENT || !*path || path[strlen(path) - 1] == '/')
		return error_from_errno(errno, "creating it");
	file->final_path = must_strdup(path);
	file->positioned = true;
	int code = create_beside(file, options->secret ? 0600 : 0666);
	return code ? error_from_errno(code, "creating it") : NULL;
}

static int give_name(const struct output_file *file, const char *path)
{
	scoped_free char *self = must_format("/proc/self/fd/%d", file->fd);
	return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0 ? errno : 0;
}

static int put_in_place(struct output_file *file)
{
	if (!file->temporary_path) {
		int code = give_name(file, file->final_path);
		if (code != EEXIST || file->exclusive)
			return code;
		scoped_free char *path = temporary_path_beside(file->final_path);
		code = give_name(file, path);
		if (code)
			return code;
		file->temporary_path = take_ptr(&path);
	}
	if (file->exclusive && access(file->final_path, F_OK) == 0)
		return EEXIST;
	if (rename(file->temporary_path, file->final_path) < 0)
		return errno;
	free(take_ptr(&file->temporary_path));
	return 0;
}

struct error *output_file_commit(struct output_file *file)
{
	int code = file->final_path ? put_in_place(file) : 0;
	if (code)
		return error_from_errno(code, "putting it in place");
	free(take_ptr(&file->final_path));
	return NULL;
}

void output_file_close(struct output_file *file)
{
	if (file->temporary_path)
		unlink(file->temporary_path);
	free_all(file->temporary_path, file->final_path);
	close_fd(&file->fd);
}
