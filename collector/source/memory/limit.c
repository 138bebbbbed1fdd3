#include "collector/source/memory/limit.h"

#include <xxhash.h>

#include "collector/base/clock.h"
#include "collector/platform/cgroup/cgroup.h"

#define FULL_MACHINE_PERCENT 90
#define CACHE_LIFE_NS (10 * NS_PER_MS)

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

void limit_cache_deinit(struct limit_cache *cache)
{
	map_deinit_freeing(&cache->usages);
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

static struct memory_usage read_machine(void)
{
	scoped_buffer struct buffer text = { 0 };
	if (!procfs_read(&text, "/proc/meminfo"))
		return (struct memory_usage){ 0 };
	uint64_t total = keyed(&text, "MemTotal") * KIB;
	return (struct memory_usage){
		.limit = total,
		.used = sub_or_zero(total, keyed(&text, "MemAvailable") * KIB),
		.anonymous = keyed(&text, "AnonPages") * KIB,
		.tmpfs = keyed(&text, "Shmem") * KIB,
		.page_cache = (keyed(&text, "Active(file)") + keyed(&text, "Inactive(file)")) * KIB,
	};
}

static struct memory_usage read_cgroup(struct span directory, uint64_t machine)
{
	uint64_t limit = read_number(directory, "memory.limit_in_bytes");
	bool first = limit != UINT64_MAX;
	// Above memory.high a process is not killed, but throttled until it is of no use.
	if (!first)
		limit = min_u64(read_number(directory, "memory.max"),
				read_number(directory, "memory.high"));
	if (!limit || limit >= machine)
		return (struct memory_usage){ 0 };
	uint64_t charged =
		read_number(directory, first ? "memory.usage_in_bytes" : "memory.current");
	scoped_buffer struct buffer text = { 0 };
	if (charged == UINT64_MAX ||
	    !procfs_read(&text, "%.*s/memory.stat", (int)directory.size, directory.data))
		return (struct memory_usage){ 0 };
	uint64_t cache = keyed(&text, first ? "total_active_file" : "active_file") +
			 keyed(&text, first ? "total_inactive_file" : "inactive_file") +
			 keyed(&text, "slab_reclaimable");
	return (struct memory_usage){
		.limit = limit,
		.version = first ? 1 : 2,
		.used = sub_or_zero(charged, cache),
		.anonymous = keyed(&text, first ? "total_rss" : "anon"),
		.tmpfs = keyed(&text, first ? "total_shmem" : "shmem"),
		.page_cache = cache,
	};
}

static void take(struct memory_reading *reading, const struct memory_usage *usage)
{
	reading->limit = usage->limit;
	reading->limit_version = usage->version;
	reading->used = usage->used;
	reading->anonymous = usage->anonymous;
	reading->tmpfs = usage->tmpfs;
	reading->page_cache = usage->page_cache;
}

static const struct memory_usage *usage_of(struct limit_cache *cache, struct span directory)
{
	uint64_t key = XXH3_64bits(directory.data, directory.size);
	struct memory_usage *usage = map_get(&cache->usages, key);
	if (!usage) {
		usage = must_new(struct memory_usage);
		*usage = read_cgroup(directory, cache->machine.limit ?: UINT64_MAX);
		must_put(&cache->usages, key, usage);
	}
	return usage;
}

// Takes the cgroup's limit if it leaves less room than the reading's.
static void consider(const struct memory_usage *cgroup, struct span path,
		     struct memory_reading *reading)
{
	if (!cgroup->limit)
		return;
	// A cgroup's limit is of more interest than a machine that is not nearly full.
	bool machine_has_room = !reading->limit_version &&
				reading->used < reading->limit / 100 * FULL_MACHINE_PERCENT;
	if (!machine_has_room && reading->limit &&
	    sub_or_zero(cgroup->limit, cgroup->used) >= sub_or_zero(reading->limit, reading->used))
		return;
	take(reading, cgroup);
	reading->limit_cgroup = path.size ? path : span_of("/");
}

static struct span parent_of(struct span path)
{
	const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
	return (struct span){ path.data, slash ? (size_t)(slash - path.data) : 0 };
}

void limit_read(const struct limit_place *place, struct limit_cache *cache,
		struct memory_reading *reading)
{
	uint64_t now_ns = clock_now_ns();
	if (now_ns >= cache->expiry_ns) {
		map_deinit_freeing(&cache->usages);
		cache->machine = read_machine();
		cache->expiry_ns = now_ns + CACHE_LIFE_NS;
	}
	take(reading, &cache->machine);
	if (!place->directory || !place->path)
		return;
	struct span directory = span_of(place->directory), path = span_of(place->path);
	for (;; directory = parent_of(directory), path = parent_of(path)) {
		consider(usage_of(cache, directory), path, reading);
		if (path.size <= 1 || !directory.size)
			return;
	}
}
