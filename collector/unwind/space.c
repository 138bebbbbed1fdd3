#include "collector/unwind/space.h"

#include "collector/platform/files/procfs_target.h"

// The kernel's default limit. We do not hear of unmapping, so our list could grow without end.
#define MAX_MAPPINGS 65530

_Static_assert(offsetof(struct code_mapping, range) == 0, "a range stands for its mapping");

static void insert(struct unwind_space *space, uint64_t start, uint64_t end, uint64_t file_offset,
		   struct module_file *file)
{
	struct code_mapping *mapping =
		must_make(struct code_mapping, .range = { .start = start, .end = end },
			  .file_offset = file ? file_offset : start, .file = file,
			  .owner = file ? module_file_identity(file) * 2 : space->owner);
	ranges_insert(&space->mappings, &mapping->range);
	space->mapping_count++;
}

static void insert_part(struct unwind_space *space, const struct code_mapping *whole,
			uint64_t start, uint64_t end)
{
	if (start < end)
		insert(space, start, end, whole->file_offset + (start - whole->range.start),
		       module_file_retain(whole->file));
}

static void unmap(struct unwind_space *space, uint64_t start, uint64_t end, uint64_t time_ns)
{
	for (struct range *range; (range = ranges_first_overlap(&space->mappings, start, end));) {
		struct code_mapping *old = (struct code_mapping *)range;
		ranges_remove(&space->mappings, range);
		space->mapping_count--;
		insert_part(space, old, range->start, start);
		insert_part(space, old, end, range->end);
		module_file_release(old->file, time_ns);
		free(old);
	}
}

struct unwind_space *unwind_space_create(uint32_t pid, uint64_t serial,
					 const struct unwind_space *parent)
{
	struct unwind_space *space = must_make(struct unwind_space, .pid = pid,
					       .owner = serial * 2 + 1, .memory_fd = -1);
	for (struct range *range = NULL; parent && (range = ranges_next(&parent->mappings, range));)
		insert_part(space, (struct code_mapping *)range, range->start, range->end);
	return space;
}

void unwind_space_destroy(struct unwind_space *space, uint64_t time_ns)
{
	if (!space)
		return;
	unmap(space, 0, UINT64_MAX, time_ns);
	close_fd(&space->memory_fd);
	free(space);
}

void unwind_space_map(struct unwind_space *space, const struct mapping_info *info,
		      struct module_file *file, uint64_t time_ns)
{
	uint64_t start = info->start, end = info->end;
	if (start >= end || space->mapping_count >= MAX_MAPPINGS) {
		module_file_release(file, time_ns);
		return;
	}
	if (!file) {
		// The JIT's memory grows by small steps, and a method may lie across two.
		const struct code_mapping *below = unwind_space_find(space, start - 1);
		const struct code_mapping *above = unwind_space_find(space, end);
		start = below && !below->file ? below->range.start : start;
		end = above && !above->file ? above->range.end : end;
	}
	unmap(space, start, end, time_ns);
	insert(space, start, end, info->file_offset, file);
}

// Unlike process_vm_readv, this file stays with the process when its pid is reused, and a read
// fails rather than wait for a userfaultfd handler.
int unwind_space_memory(struct unwind_space *space)
{
	if (space->memory_fd < 0 && !space->memory_refused) {
		space->memory_fd = procfs_open(space->pid, "mem");
		space->memory_refused = space->memory_fd < 0;
	}
	return space->memory_fd;
}
