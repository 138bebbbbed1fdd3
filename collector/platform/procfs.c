#include "collector/platform/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <time.h>

#include "collector/base/clock.h"
#include "collector/base/text.h"

#define READ_SIZE (4 * KIB)
#define PF_KTHREAD 0x00200000

bool procfs_read(struct buffer *out, const char *path_format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);

	out->size = 0;
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return false;
	while (out->size < PROCFS_MAX_SIZE) {
		ssize_t got = read(fd, must(buffer_reserve(out, READ_SIZE)), READ_SIZE);
		if (got == 0)
			break;
		if (got < 0 && errno != EINTR)
			return false;
		out->size += got < 0 ? 0 : (size_t)got;
	}
	return true;
}

// What follows a key that starts a line, or NULL.
static const char *after_key(const char *text, const char *key)
{
	size_t size = strlen(key);
	for (const char *at = text; (at = strstr(at, key)); at += size)
		if ((at == text || at[-1] == '\n') && at[size] && strchr(": \t", at[size]))
			return at + size + 1;
	return NULL;
}

bool procfs_keyed_number(const char *text, const char *key, uint64_t *number)
{
	const char *value = after_key(text, key);
	if (!value)
		return false;
	char *end;
	*number = strtoull(value, &end, 10);
	return end != value;
}

struct error *procfs_check(void)
{
	scoped_buffer struct buffer text = { 0 };
	bool readable = procfs_read(&text, "/proc/self/status");
	if (!readable && errno != ENOENT)
		return error_from_errno(errno, "reading /proc/self/status");
	// One id is listed for each namespace from that of /proc down to ours.
	const char *ids = readable ? after_key(buffer_text(&text), "NSpid") : NULL;
	if (!readable || (ids && ids[1 + strcspn(ids + 1, "\t\n")] == '\t'))
		return error_new("/proc does not show this PID namespace; mount its own, as "
				 "`unshare --mount-proc` does");
	return NULL;
}

bool procfs_parse_stat(const char *text, struct process_stat *stat)
{
	enum {
		PARENT = 4,
		FLAGS = 9,
		MINOR_FAULTS = 10,
		MAJOR_FAULTS = 12,
		THREADS = 20,
		START = 22,
		CODE = 26,
		STACK = 28
	};
	// The name may itself hold parentheses.
	const char *first = strchr(text, '('), *last = strrchr(text, ')');
	if (!first || !last || last < first || strlen(last) < 4)
		return false;
	uint64_t fields[STACK + 1];
	const char *at = last + 3;
	for (unsigned i = PARENT; i <= STACK; i++) {
		char *end;
		fields[i] = strtoull(at, &end, 10);
		if (end == at)
			return false;
		at = end;
	}
	*stat = (struct process_stat){
		.state = last[2],
		.kernel_thread = fields[FLAGS] & PF_KTHREAD,
		.dead = (last[2] == 'Z' || last[2] == 'X') && fields[THREADS] <= 1,
		.parent_pid = (uint32_t)fields[PARENT],
		.thread_count = (uint32_t)fields[THREADS],
		.code_start = fields[CODE],
		.stack_start = fields[STACK],
		.faults = fields[MINOR_FAULTS] + fields[MAJOR_FAULTS],
		.start_ticks = fields[START],
	};
	snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(last - first - 1), first + 1);
	return true;
}

// They are the last two numbers, after those of the system call, or after -1 outside one.
bool procfs_parse_syscall(const char *text, uint64_t *sp, uint64_t *pc)
{
	unsigned count = 0;
	*sp = *pc = 0;
	for (char *end;; text = end, count++) {
		uint64_t number = strtoull(text, &end, 0);
		if (end == text)
			return count >= 3 && *end == '\n';
		*sp = *pc;
		*pc = number;
	}
}

bool procfs_stat(uint32_t pid, struct process_stat *stat)
{
	scoped_buffer struct buffer text = { 0 };
	return procfs_read(&text, "/proc/%u/stat", pid) &&
	       procfs_parse_stat(buffer_text(&text), stat);
}

uint64_t procfs_identity(uint32_t pid)
{
	struct process_stat stat;
	return procfs_stat(pid, &stat) && !stat.dead ? stat.start_ticks + 1 : 0;
}

uint64_t procfs_start_ns(uint64_t start_ticks)
{
	struct timespec boot;
	clock_gettime(CLOCK_BOOTTIME, &boot);
	uint64_t boot_ns = (uint64_t)boot.tv_sec * NS_PER_S + (uint64_t)boot.tv_nsec;
	uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
	uint64_t age_ns = sub_or_zero(boot_ns, start_ticks * tick_ns);
	return max_u64(sub_or_zero(clock_now_ns(), age_ns), 1);
}

// The number at `index` among those that follow a key, or the last if there are fewer.
static uint32_t listed_number(const char *text, const char *key, unsigned index)
{
	uint32_t number = 0;
	const char *at = after_key(text, key);
	for (unsigned i = 0; at && *at == '\t' && i <= index; i++) {
		char *end;
		number = (uint32_t)strtoul(at + 1, &end, 10);
		at = end;
	}
	return number;
}

bool procfs_status(uint32_t id, struct task_status *status)
{
	scoped_buffer struct buffer file = { 0 };
	if (!procfs_read(&file, "/proc/%u/status", id))
		return false;
	const char *text = buffer_text(&file), *name = after_key(text, "Name");
	uint64_t library_kib = 0;
	procfs_keyed_number(text, "VmLib", &library_kib);
	*status = (struct task_status){
		.pid = listed_number(text, "Tgid", 0),
		.local_id = listed_number(text, "NSpid", UINT_MAX) ?: id,
		.uid = listed_number(text, "Uid", 1),
		.gid = listed_number(text, "Gid", 1),
		.library_bytes = library_kib * KIB,
	};
	if (!name || !*name)
		return false;
	snprintf(status->name, sizeof(status->name), "%.*s", (int)strcspn(name + 1, "\n"),
		 name + 1);
	return true;
}

bool procfs_thread_name(uint32_t pid, uint32_t tid, struct buffer *name)
{
	if (!procfs_read(name, "/proc/%u/task/%u/comm", pid, tid) || !name->size)
		return false;
	name->size--; // The newline.
	return true;
}

static bool list_ids(const char *path, struct id_list *ids)
{
	DIR *directory = opendir(path);
	if (!directory)
		return false;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
			*array_add(ids) = (uint32_t)strtoul(entry->d_name, NULL, 10);
	closedir(directory);
	return true;
}

bool procfs_processes(struct id_list *pids)
{
	return list_ids("/proc", pids);
}

bool procfs_threads(uint32_t pid, struct id_list *tids)
{
	return list_ids(text_format("/proc/%u/task", pid).text, tids);
}

bool procfs_threads_named(uint32_t pid, const char *name, struct id_list *tids)
{
	scoped_buffer struct buffer found = { 0 };
	struct id_list all = { 0 };
	bool listed = procfs_threads(pid, &all);
	array_for_each(tid, &all)
		if (procfs_thread_name(pid, *tid, &found) && span_equals(buffer_span(&found), name))
			*array_add(tids) = *tid;
	array_deinit(&all);
	return listed;
}
