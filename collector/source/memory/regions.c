// Linux does not know who asked for anonymous memory, but each owner lays its own out in a way
// that no other does:
//
//   a stack          a small guard, then at most some MiB
//   a glibc arena    heaps of 64 MiB, aligned to that: a part in use, then the rest reserved
//   the GC's heap    one long reservation, in which each region starts on a MiB with a part in use
//   the runtime      other small parts in use, each at the start of a reservation
//
// What is left is malloc's large blocks, and whatever a library maps for itself.
#include "collector/source/memory/regions.h"

#include "arch_memory.h"
#include "collector/platform/files/procfs_target.h"

#define ARENA_HEAP_SIZE (64 * MIB)
#define LEAST_GC_RESERVATION (32 * MIB)
#define VAST_RESERVATION (256 * MIB)
#define SEGMENT_LEAD (2 * (uint64_t)getpagesize()) // By which the segments of .NET 6 start early.
#define MUSL_STACK_GUARD (8 * KIB)
// Before Linux 6.7 a stack merges with a block above it, and that is mostly the block's.
#define LARGEST_STACK (16 * MIB)
#define LARGEST_RUNTIME_PART (4 * MIB)
#define HEAP_BYTES_PER_TABLE_BYTE 32 // The largest of the GC's tables, with room to spare.

static uint64_t size_of(const struct region *region)
{
	return region->end - region->start;
}

static bool is_guard_sized(const struct region *region)
{
	return size_of(region) <= max_u64(MUSL_STACK_GUARD, (uint64_t)getpagesize()) ||
	       size_of(region) == GLIBC_STACK_GUARD;
}

static enum memory_owner owner_of_path(const char *path)
{
	static const char *const runtime[] = { "libcoreclr.so", "libclrjit.so", "libclrgc",
					       "libhostfxr.so", "libhostpolicy.so" };
	struct span whole = span_of(path);
	if (span_starts_with(whole, GENERATED_CODE_PATH))
		return OWNER_RUNTIME;
	if (span_starts_with(whole, "[stack"))
		return OWNER_STACKS;
	// The last two are shared memory without a file.
	if (*path != '/' || span_starts_with(whole, "/dev/zero") ||
	    span_starts_with(whole, "/SYSV"))
		return OWNER_OTHER;
	for (size_t i = 0; i < ARRAY_SIZE(runtime); i++)
		if (span_starts_with(span_of(strrchr(path, '/') + 1), runtime[i]))
			return OWNER_RUNTIME;
	return OWNER_FILES;
}

static void add_mapping(struct region_list *regions, const struct procfs_mapping *mapping)
{
	// The file is read in parts, between which a mapping may grow and be listed again.
	while (regions->count && regions->items[regions->count - 1].end > mapping->start)
		regions->count--;
	if (regions->count == MAX_REGIONS || mapping->end <= mapping->start)
		return;
	struct region *region = array_add(regions);
	*region = (struct region){ mapping->start, mapping->end, .owner = OWNER_NATIVE_HEAP };
	if (strcmp(mapping->path, "[heap]") == 0) {
		region->form = REGION_MAIN_ARENA;
	} else if (*mapping->path && !span_starts_with(span_of(mapping->path), "[anon:")) {
		region->owner = owner_of_path(mapping->path);
		region->file =
			region->owner == OWNER_FILES ? mapping->inode ^ mapping->device << 40 : 0;
	} else if (mapping->executable) {
		region->form = REGION_CODE;
	} else {
		region->form = mapping->accessible ? REGION_ANONYMOUS : REGION_RESERVED;
	}
}

void regions_add_line(void *context, const char *line)
{
	struct region_list *regions = context;
	struct region *last = regions->count ? &regions->items[regions->count - 1] : NULL;
	struct procfs_mapping mapping;
	uint64_t kib;
	if (*line < 'A' || *line > 'Z') {
		if (procfs_parse_mapping(line, &mapping))
			add_mapping(regions, &mapping);
	} else if (last && *line == 'R' && procfs_keyed_number(line, "Rss", &kib)) {
		last->resident = min_u64(kib, size_of(last) / KIB) * KIB;
	} else if (last && (procfs_keyed_number(line, "AnonHugePages", &kib) ||
			    procfs_keyed_number(line, "FilePmdMapped", &kib) ||
			    procfs_keyed_number(line, "ShmemPmdMapped", &kib))) {
		last->huge += min_u64(kib, sub_or_zero(last->resident, last->huge) / KIB) * KIB;
	}
}

// Anonymous memory in use, and the reservation right behind it.
struct piece {
	size_t first, reserved, end; // Indexes; `reserved` is `end` if there is none.
	uint64_t start_address, end_address;
};

static bool continues(const struct region_list *regions, size_t index, enum region_form form)
{
	return index < regions->count && regions->items[index].form == form &&
	       regions->items[index].start == regions->items[index - 1].end;
}

static bool is_stack(const struct region_list *regions, size_t index)
{
	const struct region *region = &regions->items[index];
	return index && continues(regions, index, REGION_ANONYMOUS) &&
	       region[-1].form == REGION_RESERVED && is_guard_sized(region - 1) &&
	       size_of(region) <= LARGEST_STACK;
}

static bool is_arena_heap(const struct region_list *regions, size_t index)
{
	const struct region *region = &regions->items[index];
	// Heaps that are full to the last page merge with the next.
	bool has_rest = continues(regions, index + 1, REGION_RESERVED);
	return region->start % ARENA_HEAP_SIZE == 0 &&
	       region[has_rest].end % ARENA_HEAP_SIZE == 0 &&
	       (!has_rest || size_of(region + 1) < ARENA_HEAP_SIZE);
}

static bool is_region_start(uint64_t address)
{
	return address % MIB == 0 || (address + SEGMENT_LEAD) % MIB == 0;
}

// Parts in use that the kernel could not merge belong together if the first starts a region.
static struct piece piece_at(const struct region_list *regions, size_t index)
{
	struct piece piece = { index, index + 1, .start_address = regions->items[index].start };
	while (continues(regions, piece.reserved, REGION_ANONYMOUS) &&
	       is_region_start(piece.start_address) && !is_arena_heap(regions, piece.reserved))
		piece.reserved++;
	piece.end = piece.reserved;
	if (continues(regions, piece.end, REGION_RESERVED))
		piece.end++;
	piece.end_address = regions->items[piece.end - 1].end;
	return piece;
}

static bool is_like_arena(const struct piece *piece)
{
	return piece->start_address % ARENA_HEAP_SIZE == 0 &&
	       piece->end_address - piece->start_address == ARENA_HEAP_SIZE;
}

static bool is_like_gc_regions(const struct region_list *regions, const struct piece *piece)
{
	const struct region *last = &regions->items[piece->end - 1];
	return is_region_start(piece->start_address) && piece->reserved < piece->end &&
	       (is_region_start(piece->end_address) || size_of(last) >= VAST_RESERVATION);
}

static void give(struct region_list *regions, size_t first, size_t end, enum memory_owner owner)
{
	for (size_t i = first; i < end; i++)
		regions->items[i].owner = owner;
}

// Arenas are aligned as regions are, and may lie right before or behind them. Returns the index
// behind the chain of pieces that starts here.
static size_t claim_gc_chain(struct region_list *regions, size_t first)
{
	size_t end = first;
	bool has_room = false; // A block of malloc's may have a stack's guard right behind it.
	for (size_t at = first; at == first || continues(regions, at, REGION_ANONYMOUS);) {
		struct piece piece = piece_at(regions, at);
		if (!is_like_gc_regions(regions, &piece) || (at == first && is_like_arena(&piece)))
			break;
		at = piece.end;
		end = is_like_arena(&piece) ? end : at;
		has_room |= end == at && !is_guard_sized(&regions->items[at - 1]);
	}
	if (has_room &&
	    regions->items[end - 1].end - regions->items[first].start >= LEAST_GC_RESERVATION)
		give(regions, first, end, OWNER_GC_HEAP);
	return max_u64(end, piece_at(regions, first).reserved);
}

static uint64_t gc_committed(const struct region_list *regions)
{
	uint64_t bytes = 0;
	array_for_each(region, regions)
		if (region->owner == OWNER_GC_HEAP && region->form == REGION_ANONYMOUS)
			bytes += size_of(region);
	return bytes;
}

bool regions_show_runtime(const struct region_list *regions)
{
	return array_find(region, regions, region->owner == OWNER_RUNTIME);
}

void regions_classify(struct region_list *regions, bool has_runtime)
{
	for (size_t i = 0; has_runtime && i < regions->count;)
		i = regions->items[i].form == REGION_ANONYMOUS && !is_stack(regions, i)
			    ? claim_gc_chain(regions, i)
			    : i + 1;
	uint64_t largest_part =
		max_u64(LARGEST_RUNTIME_PART, gc_committed(regions) / HEAP_BYTES_PER_TABLE_BYTE);
	for (size_t i = 0; i < regions->count; i++) {
		struct region *region = &regions->items[i];
		if (region->form == REGION_CODE)
			region->owner = has_runtime ? OWNER_RUNTIME : OWNER_OTHER;
		if (region->form != REGION_ANONYMOUS || region->owner == OWNER_GC_HEAP)
			continue;
		if (is_arena_heap(regions, i))
			region->form = REGION_ARENA_HEAP;
		else if (is_stack(regions, i))
			region->owner = OWNER_STACKS;
		else if (has_runtime && size_of(region) <= largest_part &&
			 continues(regions, i + 1, REGION_RESERVED) && !is_guard_sized(region + 1))
			region->owner = OWNER_RUNTIME;
	}
}

void regions_add_up(const struct region_list *regions, struct memory_reading *reading)
{
	reading->resident = 0;
	array_for_each(region, regions) {
		reading->resident += region->resident;
		reading->owners[region->owner] += region->resident;
		reading->main_arena += region->form == REGION_MAIN_ARENA ? region->resident : 0;
		reading->thread_arenas += region->form == REGION_ARENA_HEAP ? region->resident : 0;
	}
	reading->gc_committed = gc_committed(regions);
}

const struct region *regions_find(const struct region_list *regions, uint64_t address)
{
	size_t index = bisect(i, regions->count, regions->items[i].end > address);
	return index < regions->count && regions->items[index].start <= address
		       ? &regions->items[index]
		       : NULL;
}

uint64_t region_bytes_per_fault(const struct region *region)
{
	uint64_t small = (uint64_t)getpagesize();
	uint64_t faults = region->huge / HUGE_PAGE_SIZE +
			  (region->resident - region->huge + small - 1) / small;
	return faults ? region->resident / faults : small;
}
