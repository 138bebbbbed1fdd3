#include "collector/dotnet/memory_use.h"

#include "collector/platform/cgroup.h"

static uint64_t keyed_bytes(struct buffer *text, const char *key, uint64_t fallback)
{
	uint64_t kib;
	return procfs_keyed_number(buffer_text(text), key, &kib) ? kib * KIB : fallback;
}

struct memory_use memory_use_of(uint32_t pid)
{
	struct memory_use use = { .room = UINT64_MAX };
	scoped_buffer struct buffer text = { 0 };
	if (procfs_read(&text, "/proc/meminfo"))
		use.room = keyed_bytes(&text, "MemAvailable", UINT64_MAX);
	if (!pid || !procfs_read(&text, "/proc/%u/status", pid))
		return use;
	use.resident = keyed_bytes(&text, "VmRSS", 0);
	use.private = keyed_bytes(&text, "RssAnon", 0) + keyed_bytes(&text, "VmSwap", 0);
	use.room = min_u64(use.room, cgroup_memory_room(pid));
	return use;
}
