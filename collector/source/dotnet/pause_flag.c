// The runtime does not export the flag, g_TrapReturningThreads. But precompiled code tests it on
// each return from native code, and so has its address in a cell that is filled at load.
#include "collector/source/dotnet/pause_flag.h"

#include <inttypes.h>

#include "collector/base/log.h"
#include "collector/platform/files/procfs_target.h"
#include "collector/platform/files/target_file.h"
#include "collector/source/kernel/watches.h"
#include "collector/symbols/module_store.h"
#include "collector/symbols/named_file.h"

#define MAX_IMAGES 32

struct image {
	struct mapping_info mapping;
	char *path;
};

struct images {
	ARRAY(struct image) list;
};

// The core library by itself, in a composite image, or in a single-file program.
static void note_mapping(void *context, const struct procfs_mapping *mapping)
{
	struct images *found = context;
	const char *name = strrchr(mapping->path, '/');
	if (!mapping->executable || !name || found->list.count == MAX_IMAGES ||
	    strstr(name, ".so") || strstr(name, "memfd:") ||
	    (strstr(name, ".dll") && !strstr(name, "System.Private.CoreLib") &&
	     !strstr(name, ".r2r.dll")))
		return;
	struct image *image = array_add(&found->list);
	*image = (struct image){ procfs_mapping_info(mapping), must_strdup(mapping->path) };
	image->mapping.path = span_of(image->path);
}

static uint64_t find_cell(const struct runtime *runtime, const struct image *image)
{
	const struct mapping_info *mapping = &image->mapping;
	struct module_file *module = module_store_acquire(runtime->source->context->modules,
							  runtime->pid, mapping, clock_now_ns());
	if (!module)
		return 0;
	struct file_use use = { module_file_fd(module), .path = image->path };
	struct named_file *file = named_file_create(&use);
	// The first and last pages of a mapping may hold the ends of other things.
	uint64_t middle = (mapping->end - mapping->start) / 2;
	int64_t distance = named_file_find_trap_cell(file, &use, mapping->file_offset + middle);
	named_file_destroy(file);
	module_file_release(module, clock_now_ns());
	return distance ? mapping->start + middle + (uint64_t)distance : 0;
}

// 0 unless the cell leads to a number that can be read.
static uint64_t follow_cell(uint32_t pid, uint64_t cell)
{
	scoped_fd int fd = cell ? procfs_open(pid, "mem") : -1;
	uint64_t address;
	uint32_t flag;
	return fd >= 0 &&
			       target_memory_read(pid, fd, &address, sizeof(address), cell) ==
				       sizeof(address) &&
			       target_memory_read(pid, fd, &flag, sizeof(flag), address) ==
				       sizeof(flag)
		       ? address
		       : 0;
}

void pause_flag_find(struct runtime *runtime, bool last)
{
	struct watches *watches = runtime->source->context->watches;
	const struct recording_config *config = runtime->source->config;
	if (runtime->flag_sought || !runtime->endpoint->pid || !config->sched ||
	    !budget_is_on(&config->budget) || !watches_can_thin(watches))
		return;
	struct images found = { 0 };
	uint64_t address = 0;
	procfs_mappings(runtime->pid, note_mapping, &found);
	array_for_each(image, &found.list)
		address = address ?: follow_cell(runtime->pid, find_cell(runtime, image));
	bool lives = found.list.count;
	array_deinit_freeing_member(&found.list, path);
	watches_note_runtime(watches, runtime->pid, address);
	runtime->flag_sought = address || last;
	if (last && lives && config->budget.share && !watches_have_flag(watches, runtime->pid))
		log_info("pid %" PRIu32 " does not show the kernel when it is paused, as under "
			 "NativeAOT; so all its switches are recorded, for as long as the budget "
			 "allows",
			 runtime->pid);
}
