#include "collector/platform/probes.h"

#include <bpf/bpf.h>
#include <liburing.h>
#include <sched.h>

#include "collector/platform/perf_ring.h"
#include "collector/platform/tracefs.h"

struct error *probe_perf(void)
{
	struct perf_event_attr event = { .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY,
					 .disabled = 1 };
	scoped_fd int fd = perf_open(&event, -1, sched_getcpu());
	return fd < 0 ? error_from_errno(errno, "opening a perf event") : NULL;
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

const char *perf_remedy(const struct error *err)
{
	if (err->code == ENOSYS)
		return "use a kernel with CONFIG_PERF_EVENTS, and let seccomp allow "
		       "perf_event_open";
	if (err->code == EMFILE || err->code == ENFILE)
		return "raise the limit on open files (ulimit -n)";
	return geteuid() ? "run as root, or with CAP_PERFMON and CAP_BPF"
			 : "grant CAP_PERFMON and CAP_BPF, and let seccomp allow perf_event_open";
}

const char *bpf_remedy(const struct error *err)
{
	if (err->code == ENOENT)
		return "use a kernel with CONFIG_DEBUG_INFO_BTF, and mount /sys";
	if (err->code == EMFILE || err->code == ENFILE)
		return perf_remedy(err);
	if (err->code != EPERM && err->code != ENOSYS)
		return "use Linux 5.15 or later; BRAID_DEBUG=1 shows the kernel's reasons";
	return geteuid() ? "run as root, or with CAP_BPF and CAP_PERFMON"
			 : "grant CAP_BPF and CAP_PERFMON, and let seccomp allow bpf";
}
