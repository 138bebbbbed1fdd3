#include "collector/source/memory/look.h"

#include <signal.h>
#include <xxhash.h>

#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/target_file.h"
#include "collector/source/memory/pages.h"

// smaps keeps the process from mapping and unmapping for as long as it counts a mapping's pages.
#define LARGEST_COUNTED (1024 * MIB)
#define MAX_ARENA_HEAPS 4096
#define COST_OF_A_REGION_NS (5 * NS_PER_US)
#define COST_OF_A_MIB_NS (10 * NS_PER_US)

void watched_memory_deinit(struct watched_memory *process)
{
	limit_place_deinit(&process->place);
	touches_deinit(&process->touches);
}

uint64_t memory_resident_now(uint32_t pid)
{
	scoped_buffer struct buffer text = { 0 };
	const char *second =
		procfs_read(&text, "/proc/%u/statm", pid) ? strchr(buffer_text(&text), ' ') : NULL;
	return second ? strtoull(second, NULL, 10) * (uint64_t)getpagesize() : 0;
}

// The kernel takes the pages of its victim while that still lives.
static bool is_being_killed(const char *status)
{
	static const char key[] = "\nShdPnd:";
	const char *pending = strstr(status, key);
	return pending && strtoull(pending + strlen(key), NULL, 16) & BIT(SIGKILL - 1);
}

// No page comes without a fault, and none goes without a change in the totals.
static uint64_t hash_state(const char *status, uint64_t faults)
{
	const char *first = strstr(status, "\nVmSize:") ?: status;
	const char *end = strstr(first, "\nSigQ:") ?: first + strlen(first);
	// Some sandboxes count no faults.
	return faults ? XXH3_64bits_withSeed(first, (size_t)(end - first), faults) : 0;
}

static bool read_status(struct watched_memory *process, struct memory_reading *reading)
{
	scoped_buffer struct buffer text = { 0 };
	uint64_t resident_kib, swapped_kib = 0;
	struct process_stat stat;
	if (!procfs_read(&text, "/proc/%u/status", process->pid) ||
	    !procfs_keyed_number(buffer_text(&text), "VmRSS", &resident_kib) ||
	    is_being_killed(buffer_text(&text)) || !procfs_stat(process->pid, &stat) || stat.dead ||
	    stat.start_ticks + 1 != process->identity) {
		errno = ESRCH;
		return false;
	}
	procfs_keyed_number(buffer_text(&text), "VmSwap", &swapped_kib);
	procfs_keyed_number(buffer_text(&text), "Threads", &reading->threads);
	process->state = hash_state(buffer_text(&text), stat.faults);
	reading->resident = resident_kib * KIB;
	reading->swapped = swapped_kib * KIB;
	return true;
}

bool memory_glance(struct watched_memory *process, struct memory_reading *reading)
{
	*reading = (struct memory_reading){ 0 };
	if (!process->place.path)
		limit_place_find(&process->place, process->pid);
	limit_read(&process->place, process->limits, reading);
	return read_status(process, reading);
}

// A heap begins with the address of its arena, which lies in the arena's first heap.
static uint64_t count_arenas(struct watched_memory *process, const struct region_list *regions)
{
	uint64_t heaps = 0;
	array_for_each(region, regions)
		heaps += region->form == REGION_ARENA_HEAP;
	if (heaps == process->arena_heaps)
		return process->arenas;
	scoped_fd int fd = procfs_open(process->pid, "mem");
	uint64_t arenas = 0, tried = 0, arena;
	array_for_each(region, regions)
		if (region->form == REGION_ARENA_HEAP && tried++ < MAX_ARENA_HEAPS &&
		    target_memory_read(process->pid, fd, &arena, sizeof(arena), region->start) ==
			    sizeof(arena))
			arenas += arena - region->start < 4 * KIB;
	process->arena_heaps = heaps;
	return process->arenas = arenas;
}

static bool is_there(void *pages, uint64_t address, uint64_t ahead)
{
	// What cannot be checked has not been seen to go.
	return pages_have(pages, address, ahead) || ((struct page_reader *)pages)->failed;
}

static bool has_finalizer(uint32_t pid)
{
	struct id_list tids = { 0 };
	procfs_threads_named(pid, ".NET Finalizer", &tids);
	bool found = tids.count;
	array_deinit(&tids);
	return found;
}

static void regions_deinit(struct region_list *regions)
{
	array_deinit(regions);
}

static void copy_owners(struct memory_reading *to, const struct memory_reading *from)
{
	memcpy(to->owners, from->owners, sizeof(to->owners));
	to->resident = from->resident;
	to->basis = from->basis;
	to->gc_committed = from->gc_committed;
	to->main_arena = from->main_arena;
	to->thread_arenas = from->thread_arenas;
	to->thread_arena_count = from->thread_arena_count;
}

bool memory_look(struct watched_memory *process, const struct touch_list *made, size_t room,
		 struct memory_reading *reading, struct touch_list *steps)
{
	limit_place_find(&process->place, process->pid);
	if (!memory_glance(process, reading))
		return false;
	uint64_t state = process->state;
	if (state && state == process->looked_state && !made->count) {
		copy_owners(reading, &process->looked);
		return true;
	}
	bool large = reading->resident > LARGEST_COUNTED;
	scoped(regions_deinit) struct region_list regions = { 0 };
	if (!procfs_lines(process->pid, large ? "maps" : "smaps", regions_add_line, &regions))
		return false;
	regions_classify(&regions, regions_show_runtime(&regions) || has_finalizer(process->pid));
	scoped_fd int fd = procfs_open(process->pid, "pagemap");
	scoped_free struct page_reader *pages = must_new(struct page_reader);
	pages->pid = process->pid;
	pages->fd = fd;
	if (large)
		pages_estimate(pages, &regions, reading->resident);
	if (pages->failed)
		return false;
	touches_review(&process->touches, made, &regions, room, is_there, pages, steps);
	regions_add_up(&regions, reading);
	reading->basis = large ? OWNERS_SAMPLED : OWNERS_COUNTED;
	reading->thread_arena_count = count_arenas(process, &regions);
	process->cost_ns = regions.count * COST_OF_A_REGION_NS +
			   min_u64(reading->resident, 4 * LARGEST_COUNTED) / MIB * COST_OF_A_MIB_NS;
	if (!read_status(process, &(struct memory_reading){ 0 }))
		return false;
	process->looked_state = state;
	copy_owners(&process->looked, reading);
	return true;
}
