// Which of a process's pages are there, from /proc/PID/pagemap. The kernel holds the process's
// memory map for only 2 MiB of pages at a time, where smaps holds it for a whole mapping.
#pragma once

#include "collector/source/memory/regions.h"

#define PAGES_AT_A_TIME 8192

// Set `pid` and `fd`, and zero the rest.
struct page_reader {
	uint32_t pid;
	int fd;
	bool failed; // It stays so, and all pages are then absent.
	uint64_t first, count; // The pages that `entries` has.
	uint64_t entries[PAGES_AT_A_TIME];
};

// In memory or in swap. Pages up to the address `ahead` are read along with it, if that is near.
bool pages_have(struct page_reader *pages, uint64_t address, uint64_t ahead);
// Sets what is resident of each region, of large ones by samples, so that all add up to `total`.
void pages_estimate(struct page_reader *pages, struct region_list *regions, uint64_t total);
