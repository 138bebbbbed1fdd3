#include "collector/platform/files/procfs_target.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "collector/base/text.h"
#include "collector/platform/files/target_file.h"

#define MEMORY_PART_SIZE FILE_REPLY_MAX_DATA

int procfs_open(uint32_t pid, const char *name)
{
	return open(text_format("/proc/%u/%s", pid, name).text, O_RDONLY | O_CLOEXEC);
}

// Appends the next part of a file that shows the process's memory. A short part is the last.
static ssize_t read_memory_part(struct buffer *out, uint32_t pid, int fd, uint64_t offset)
{
	ssize_t got = target_memory_read(pid, fd, must(buffer_reserve(out, MEMORY_PART_SIZE)),
					 MEMORY_PART_SIZE, offset);
	out->size += got < 0 ? 0 : (size_t)got;
	return got;
}

static bool read_from_memory(struct buffer *out, uint32_t pid, const char *name)
{
	out->size = 0;
	scoped_fd int fd = procfs_open(pid, name);
	ssize_t got = fd < 0 ? -1 : (ssize_t)MEMORY_PART_SIZE;
	while (got == MEMORY_PART_SIZE && out->size < PROCFS_MAX_SIZE)
		got = read_memory_part(out, pid, fd, out->size);
	return got >= 0;
}

bool procfs_arguments(uint32_t pid, struct buffer *out)
{
	return read_from_memory(out, pid, "cmdline");
}

char *procfs_join_arguments(struct span arguments)
{
	while (arguments.size && !arguments.data[arguments.size - 1])
		arguments.size--;
	char *text = must_new_array(char, arguments.size + 1);
	for (size_t i = 0; i < arguments.size; i++)
		text[i] = (char)(arguments.data[i] ?: ' ');
	return text;
}

char *procfs_command_line(uint32_t pid)
{
	scoped_buffer struct buffer text = { 0 };
	return procfs_arguments(pid, &text) ? procfs_join_arguments(buffer_span(&text)) : NULL;
}

char *procfs_environment_value(uint32_t pid, const char *name)
{
	scoped_buffer struct buffer file = { 0 };
	if (!read_from_memory(&file, pid, "environ"))
		return NULL;
	const char *text = buffer_text(&file);
	size_t size = strlen(name);
	char *value = NULL;
	for (size_t at = 0; !value && at < file.size; at += strlen(text + at) + 1)
		if (strncmp(text + at, name, size) == 0 && text[at + size] == '=')
			value = must_strdup(text + at + size + 1);
	if (file.data)
		explicit_bzero(file.data, file.size); // The rest may be secrets.
	return value;
}

// Reads a number and steps over the separator after it. Sets *at to NULL on failure.
static uint64_t take_number(const char **at, int base, char separator)
{
	if (!*at)
		return 0;
	char *end;
	uint64_t number = strtoull(*at, &end, base);
	*at = end != *at && *end == separator ? end + 1 : NULL;
	return number;
}

bool procfs_parse_mapping(const char *line, struct procfs_mapping *mapping)
{
	const size_t permissions_size = strlen("r-xp ");
	const char *at = line;
	mapping->start = take_number(&at, 16, '-');
	mapping->end = take_number(&at, 16, ' ');
	if (!at || strnlen(at, permissions_size) < permissions_size)
		return false;
	mapping->accessible = strncmp(at, "---", 3) != 0;
	mapping->executable = at[2] == 'x';
	at += permissions_size;
	mapping->file_offset = take_number(&at, 16, ' ');
	unsigned device_major = (unsigned)take_number(&at, 16, ':');
	unsigned device_minor = (unsigned)take_number(&at, 16, ' ');
	mapping->device = makedev(device_major, device_minor);
	mapping->inode = take_number(&at, 10, ' ');
	if (!at)
		return false;
	mapping->path = at + strspn(at, " ");
	return true;
}

// Leaves a line that is not whole yet.
static void visit_lines(struct buffer *text, procfs_line_visitor *visit, void *context)
{
	char *line = (char *)text->data, *end = line + text->size;
	for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
	     line = newline + 1) {
		*newline = '\0';
		visit(context, line);
	}
	text->size = (size_t)(end - line);
	memmove(text->data, line, text->size);
}

bool procfs_lines(uint32_t pid, const char *name, procfs_line_visitor *visit, void *context)
{
	scoped_fd int fd = procfs_open(pid, name);
	scoped_buffer struct buffer text = { 0 };
	ssize_t got = fd < 0 ? -1 : (ssize_t)MEMORY_PART_SIZE;
	for (uint64_t offset = 0; got == MEMORY_PART_SIZE; offset += MEMORY_PART_SIZE)
		if ((got = read_memory_part(&text, pid, fd, offset)) > 0)
			visit_lines(&text, visit, context);
	return got >= 0;
}

struct mapping_walk {
	procfs_mapping_visitor *visit;
	void *context;
};

static void visit_mapping(void *context, const char *line)
{
	const struct mapping_walk *walk = context;
	struct procfs_mapping mapping;
	if (procfs_parse_mapping(line, &mapping))
		walk->visit(walk->context, &mapping);
}

struct mapping_info procfs_mapping_info(const struct procfs_mapping *mapping)
{
	return (struct mapping_info){ .start = mapping->start,
				      .end = mapping->end,
				      .path = span_of(mapping->path),
				      .file_offset = mapping->file_offset,
				      .device = mapping->device,
				      .inode = mapping->inode };
}

bool procfs_mappings(uint32_t pid, procfs_mapping_visitor *visit, void *context)
{
	return procfs_lines(pid, "maps", visit_mapping, &(struct mapping_walk){ visit, context });
}

int procfs_open_root(uint32_t pid)
{
	return open(text_format("/proc/%u/root", pid).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int procfs_resolve_in_root(int root_fd, const char *path, mode_t type)
{
	scoped_fd int fd = target_file_find(root_fd, path);
	struct stat status;
	if (fd < 0 || !file_status(fd, &status))
		return -1;
	if ((status.st_mode & S_IFMT) != type) {
		errno = EINVAL;
		return -1;
	}
	return take_fd(&fd);
}

int procfs_open_in_root(int root_fd, const char *path, mode_t type)
{
	scoped_fd int fd = procfs_resolve_in_root(root_fd, path, type);
	// Whoever opens a directory goes on to use it directly, so it must at least answer now.
	if (fd < 0 || (type == S_IFDIR && target_file_list(fd, "", NULL, 0) < 0))
		return -1;
	return target_file_open(fd);
}
