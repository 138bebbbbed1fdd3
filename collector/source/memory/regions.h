// A process's mappings, and whose each is. No I/O: it takes the lines of smaps or maps.
#pragma once

#include "collector/base/memory.h"
#include "collector/record/builtin.h"

#define MAX_REGIONS 262144 // Four times what Linux allows by default.
// What a page of page-table entries maps: 2 MiB with pages of 4 KiB, and 512 MiB with those of 64.
#define HUGE_PAGE_SIZE ((uint64_t)getpagesize() * (uint64_t)getpagesize() / 8)

enum region_form {
	REGION_NAMED, // Its path tells its owner.
	REGION_ANONYMOUS,
	REGION_RESERVED, // Anonymous, and not accessible.
	REGION_CODE, // Anonymous too: a runtime's, without W^X.
	REGION_MAIN_ARENA,
	REGION_ARENA_HEAP, // A part of a thread's arena, which begins with glibc's heap_info.
};

struct region {
	uint64_t start, end;
	uint64_t resident, huge; // The second is the part of the first that is in huge pages.
	enum region_form form;
	enum memory_owner owner;
	uint64_t file; // Tells the files of OWNER_FILES apart; else 0.
};

// In the order of their addresses. Release it with array_deinit.
struct region_list {
	struct region *items;
	size_t count, capacity;
};

void regions_add_line(void *regions, const char *line); // A procfs_line_visitor.
bool regions_show_runtime(const struct region_list *regions); // NativeAOT leaves no such sign.
// Once all are there: decides on the owners of anonymous memory, by how it is laid out.
void regions_classify(struct region_list *regions, bool has_runtime);
// Sets the reading's resident size, its owners and their parts.
void regions_add_up(const struct region_list *regions, struct memory_reading *reading);
const struct region *regions_find(const struct region_list *regions, uint64_t address); // Or NULL.
uint64_t region_bytes_per_fault(const struct region *region); // On average, unless it has a file.
