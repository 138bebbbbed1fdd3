#include "collector/platform/probes.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <fcntl.h>
#include <liburing.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "collector/platform/kernel_version.h"
#include "collector/platform/perf/ring.h"
#include "collector/platform/perf/tracefs.h"
#include "collector/platform/procfs.h"

static bool has_capability(unsigned number)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number);
}

static bool is_granted(unsigned capability)
{
	return has_capability(capability) || has_capability(CAP_SYS_ADMIN);
}

static bool in_user_namespace(void)
{
	scoped_buffer struct buffer map = { 0 };
	return procfs_read(&map, "/proc/self/uid_map") && !strstr(buffer_text(&map), "4294967295");
}

// perf_event_paranoid 3 on Debian, and 4 on Ubuntu, require CAP_SYS_ADMIN. Elsewhere they mean
// what 2 does, and CAP_PERFMON is enough. Returns the level, or 0.
static long level_that_wants_sys_admin(int code)
{
	scoped_buffer struct buffer text = { 0 };
	if (code != EACCES || has_capability(CAP_SYS_ADMIN) ||
	    !procfs_read(&text, "/proc/sys/kernel/perf_event_paranoid"))
		return 0;
	long level = strtol(buffer_text(&text), NULL, 10);
	return level > 2 ? level : 0;
}

struct error *probe_perf(void)
{
	struct perf_event_attr event = { .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY,
					 .disabled = 1 };
	scoped_fd int fd = perf_open(&event, -1, sched_getcpu());
	if (fd >= 0)
		return NULL;
	int code = errno;
	long level = level_that_wants_sys_admin(code);
	if (!level)
		return error_from_errno(code, "opening a perf event");
	return error_from_errno(
		code, "opening a perf event while kernel.perf_event_paranoid is %ld", level);
}

struct error *probe_bpf(void)
{
	// Unlike a plain array, this kind of map needs the privilege.
	scoped_fd int fd = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, NULL, 4, 4, 1, NULL);
	return fd < 0 ? error_from_errno(errno, "using BPF") : NULL;
}

struct error *probe_btf(void)
{
	scoped_file FILE *types = fopen(KERNEL_BTF_PATH, "re");
	return types ? NULL : error_from_errno(errno, "opening the kernel's BTF");
}

struct error *probe_tracefs(void)
{
	scoped_fd int fd = -1;
	return tracefs_open_file("events", O_RDONLY, &fd);
}

struct error *probe_user_events(void)
{
	scoped_fd int fd = -1;
	return tracefs_open_file("user_events_data", O_RDWR, &fd);
}

struct error *probe_io_uring(void)
{
	struct io_uring ring;
	int result = io_uring_queue_init(1, &ring, 0);
	if (result < 0)
		return error_from_errno(-result, "setting up io_uring");
	io_uring_queue_exit(&ring);
	return NULL;
}

struct error *probe_kernel_symbols(void)
{
	scoped_file FILE *file = fopen("/proc/kallsyms", "re");
	if (!file)
		return error_from_errno(errno, "opening /proc/kallsyms");
	// Per-CPU variables come first, and may truly lie at 0.
	char line[512];
	while (fgets(line, sizeof(line), file)) {
		char *rest;
		uint64_t address = strtoull(line, &rest, 16);
		if (strncmp(rest, " T ", 3) == 0)
			return address ? NULL : error_new("/proc/kallsyms hides their addresses");
	}
	return error_new("/proc/kallsyms lists no function");
}

struct error *probe_mapped_files(void)
{
	DIR *directory = opendir("/proc/self/map_files");
	if (!directory)
		return error_from_errno(errno, "opening /proc/self/map_files");
	const struct dirent *entry;
	while ((entry = readdir(directory)) && entry->d_name[0] == '.')
		continue;
	scoped_fd int fd = entry ? openat(dirfd(directory), entry->d_name, O_PATH | O_CLOEXEC) : -1;
	int code = errno;
	closedir(directory);
	return fd < 0 ? error_from_errno(code, "following a link in /proc/self/map_files") : NULL;
}

#define USER_NAMESPACE_REMEDY "run outside this user namespace, whose capabilities do not count"

const char *perf_remedy(const struct error *err)
{
	if (err->code == ENOSYS)
		return "use a kernel with CONFIG_PERF_EVENTS, and let seccomp allow "
		       "perf_event_open";
	if (err->code == EMFILE || err->code == ENFILE)
		return "raise the limit on open files (ulimit -n)";
	if (in_user_namespace())
		return USER_NAMESPACE_REMEDY;
	if (level_that_wants_sys_admin(err->code))
		return geteuid() ? "run as root, or with CAP_SYS_ADMIN, which that level asks for"
				 : "grant CAP_SYS_ADMIN, or set kernel.perf_event_paranoid to 2";
	if (is_granted(CAP_PERFMON))
		return "CAP_PERFMON is granted, so let seccomp and any security module allow "
		       "perf_event_open";
	return geteuid() ? "run as root, or with CAP_PERFMON and CAP_BPF"
			 : "grant CAP_PERFMON and CAP_BPF";
}

// libbpf raises the limit if it is allowed to, so one that is still finite could not be raised.
static bool limit_on_locked_memory_applies(void)
{
	struct utsname system = kernel_version_read();
	struct rlimit limit;
	return kernel_version_locks_maps(&system) && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	       limit.rlim_cur != RLIM_INFINITY;
}

const char *bpf_remedy(const struct error *err)
{
	if (err->code == ENOENT)
		return "use a kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys";
	if (err->code == EMFILE || err->code == ENFILE)
		return perf_remedy(err);
	if (err->code == EDEADLK)
		return "use a later kernel, or one without PREEMPT_RT";
	if (err->code != EPERM && err->code != ENOSYS)
		return "use Linux 5.10 or later; BRAID_DEBUG=1 shows the kernel's reasons";
	if (in_user_namespace())
		return USER_NAMESPACE_REMEDY;
	if (!is_granted(CAP_BPF) || !is_granted(CAP_PERFMON))
		return geteuid() ? "run as root, or with CAP_BPF and CAP_PERFMON"
				 : "grant CAP_BPF and CAP_PERFMON";
	if (limit_on_locked_memory_applies())
		return "lift the limit on locked memory (ulimit -l), or grant CAP_SYS_RESOURCE";
	return "CAP_BPF is granted, so let seccomp and any security module allow bpf";
}
