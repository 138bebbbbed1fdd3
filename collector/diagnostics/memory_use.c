#include "collector/diagnostics/memory_use.h"

#include <sys/stat.h>

#include "collector/platform/cgroup/cgroup.h"

// cgroup v1 writes "no limit" as a number near 2^63.
#define NO_LIMIT (UINT64_C(1) << 62)

static uint64_t keyed(struct buffer *text, const char *key, uint64_t unit, uint64_t fallback)
{
	uint64_t number;
	return procfs_keyed_number(buffer_text(text), key, &number) ? number * unit : fallback;
}

static uint64_t read_bytes(const char *directory, const char *name, uint64_t fallback)
{
	scoped_buffer struct buffer text = { 0 };
	if (!procfs_read(&text, "%s/%s", directory, name))
		return fallback;
	char *end;
	uint64_t number = strtoull(buffer_text(&text), &end, 10);
	return end == buffer_text(&text) ? fallback : number;
}

static void add_limit(const char *directory, bool topmost, struct memory_limits *limits)
{
	// Above memory.high a process is not killed, but throttled until it is of no use.
	uint64_t size = min_u64(read_bytes(directory, "memory.limit_in_bytes", NO_LIMIT),
				min_u64(read_bytes(directory, "memory.max", NO_LIMIT),
					read_bytes(directory, "memory.high", NO_LIMIT)));
	scoped_buffer struct buffer statistics = { 0 };
	if (size < NO_LIMIT || topmost)
		procfs_read(&statistics, "%s/memory.stat", directory);
	// Version 1 also tells of the ancestors that a container cannot see.
	if (topmost)
		size = min_u64(size, keyed(&statistics, "hierarchical_memory_limit", 1, NO_LIMIT));
	struct stat status;
	if (size >= NO_LIMIT || stat(directory, &status) < 0)
		return;
	uint64_t used = read_bytes(directory, "memory.usage_in_bytes", 0)
				?: read_bytes(directory, "memory.current", 0);
	uint64_t idle = keyed(&statistics, "total_inactive_file", 1,
			      keyed(&statistics, "inactive_file", 1, 0));
	*array_add(limits) = (struct memory_limit){ status.st_ino, size,
						    sub_or_zero(size, sub_or_zero(used, idle)) };
}

static bool is_cgroup(const char *directory)
{
	scoped_free char *members = must_format("%s/cgroup.procs", directory);
	return access(members, F_OK) == 0;
}

void memory_limits_of_cgroup(const char *directory, struct memory_limits *limits)
{
	scoped_free char *at = must_strdup(directory);
	for (bool topmost = false; !topmost;) {
		scoped_free char *own = must_strdup(at);
		char *slash = strrchr(at, '/');
		if (slash)
			*slash = '\0';
		topmost = !slash || !is_cgroup(at);
		add_limit(own, topmost, limits);
	}
}

bool memory_limits_of(uint32_t pid, struct memory_limits *limits)
{
	scoped_free char *directory = pid ? cgroup_directory(pid, "memory") : NULL;
	if (directory)
		memory_limits_of_cgroup(directory, limits);
	scoped_buffer struct buffer text = { 0 };
	if (procfs_read(&text, "/proc/meminfo"))
		*array_add(limits) = (struct memory_limit){
			.id = MEMORY_LIMIT_MACHINE,
			.size = keyed(&text, "MemTotal", KIB, NO_LIMIT),
			.room = keyed(&text, "MemAvailable", KIB, NO_LIMIT),
		};
	return directory;
}

struct memory_use memory_use_of(uint32_t pid)
{
	struct memory_use use = { .room = UINT64_MAX };
	struct memory_limits limits = { 0 };
	memory_limits_of(pid, &limits);
	array_for_each(limit, &limits)
		use.room = min_u64(use.room, limit->room);
	array_deinit(&limits);
	scoped_buffer struct buffer text = { 0 };
	if (!pid || !procfs_read(&text, "/proc/%u/status", pid))
		return use;
	use.resident = keyed(&text, "VmRSS", KIB, 0);
	use.private = keyed(&text, "RssAnon", KIB, 0) + keyed(&text, "VmSwap", KIB, 0);
	return use;
}
