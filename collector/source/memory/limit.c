#include "collector/source/memory/limit.h"

#include "collector/platform/cgroup/cgroup.h"

#define FULL_MACHINE_PERCENT 90

void limit_place_deinit(struct limit_place *place)
{
	free_all(take_ptr(&place->directory), take_ptr(&place->path));
}

void limit_place_find(struct limit_place *place, uint32_t pid)
{
	limit_place_deinit(place);
	place->directory = cgroup_directory(pid, "memory");
	place->path = cgroup_path(pid, "memory");
}

static uint64_t keyed(struct buffer *text, const char *key)
{
	uint64_t number;
	return procfs_keyed_number(buffer_text(text), key, &number) ? number : 0;
}

// UINT64_MAX for "max", and for a file that is not there.
static uint64_t read_number(struct span directory, const char *name)
{
	scoped_buffer struct buffer text = { 0 };
	if (!procfs_read(&text, "%.*s/%s", (int)directory.size, directory.data, name))
		return UINT64_MAX;
	char *end;
	uint64_t number = strtoull(buffer_text(&text), &end, 10);
	return end == buffer_text(&text) ? UINT64_MAX : number;
}

static void read_machine(struct memory_reading *reading)
{
	scoped_buffer struct buffer text = { 0 };
	if (!procfs_read(&text, "/proc/meminfo"))
		return;
	reading->limit = keyed(&text, "MemTotal") * KIB;
	reading->used = sub_or_zero(reading->limit, keyed(&text, "MemAvailable") * KIB);
	reading->anonymous = keyed(&text, "AnonPages") * KIB;
	reading->tmpfs = keyed(&text, "Shmem") * KIB;
	reading->page_cache = (keyed(&text, "Active(file)") + keyed(&text, "Inactive(file)")) * KIB;
}

// Takes the cgroup's limit if it leaves less room than the reading's.
static void consider(struct span directory, struct span path, uint64_t machine,
		     struct memory_reading *reading)
{
	uint64_t limit = read_number(directory, "memory.limit_in_bytes");
	bool first = limit != UINT64_MAX;
	// Above memory.high a process is not killed, but throttled until it is of no use.
	if (!first)
		limit = min_u64(read_number(directory, "memory.max"),
				read_number(directory, "memory.high"));
	if (!limit || limit >= machine)
		return;
	uint64_t charged =
		read_number(directory, first ? "memory.usage_in_bytes" : "memory.current");
	scoped_buffer struct buffer text = { 0 };
	if (charged == UINT64_MAX ||
	    !procfs_read(&text, "%.*s/memory.stat", (int)directory.size, directory.data))
		return;
	uint64_t cache = keyed(&text, first ? "total_active_file" : "active_file") +
			 keyed(&text, first ? "total_inactive_file" : "inactive_file") +
			 keyed(&text, "slab_reclaimable");
	uint64_t used = sub_or_zero(charged, cache);
	// A cgroup's limit is of more interest than a machine that is not nearly full.
	bool machine_has_room = !reading->limit_version &&
				reading->used < reading->limit / 100 * FULL_MACHINE_PERCENT;
	if (!machine_has_room && reading->limit &&
	    sub_or_zero(limit, used) >= sub_or_zero(reading->limit, reading->used))
		return;
	reading->limit = limit;
	reading->limit_version = first ? 1 : 2;
	reading->limit_cgroup = path.size ? path : span_of("/");
	reading->used = used;
	reading->anonymous = keyed(&text, first ? "total_rss" : "anon");
	reading->tmpfs = keyed(&text, first ? "total_shmem" : "shmem");
	reading->page_cache = cache;
}

static struct span parent_of(struct span path)
{
	const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
	return (struct span){ path.data, slash ? (size_t)(slash - path.data) : 0 };
}

void limit_read(const struct limit_place *place, struct memory_reading *reading)
{
	read_machine(reading);
	if (!place->directory || !place->path)
		return;
	uint64_t machine = reading->limit ?: UINT64_MAX;
	struct span directory = span_of(place->directory), path = span_of(place->path);
	for (;; directory = parent_of(directory), path = parent_of(path)) {
		consider(directory, path, machine, reading);
		if (path.size <= 1 || !directory.size)
			return;
	}
}
