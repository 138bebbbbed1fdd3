#include "collector/source/memory/pages.h"

#include "collector/platform/files/target_file.h"

#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define LARGEST_COUNTED (256 * MIB)
#define SAMPLES 128 // Of a larger region.
#define SAMPLE_SIZE (2 * MIB)

static uint64_t entry_of(struct page_reader *pages, uint64_t address, uint64_t ahead)
{
	uint64_t size = (uint64_t)getpagesize(), page = address / size;
	if (page - pages->first >= pages->count && !pages->failed) {
		uint64_t count = min_u64(sub_or_zero(ahead / size, page) + 1, PAGES_AT_A_TIME);
		ssize_t got = target_memory_read(pages->pid, pages->fd, pages->entries,
						 count * sizeof(uint64_t), page * sizeof(uint64_t));
		pages->failed = got < (ssize_t)sizeof(uint64_t);
		pages->first = page;
		pages->count = pages->failed ? 0 : (uint64_t)got / sizeof(uint64_t);
	}
	return pages->failed ? 0 : pages->entries[page - pages->first];
}

bool pages_have(struct page_reader *pages, uint64_t address, uint64_t ahead)
{
	return entry_of(pages, address, ahead) & (PAGE_PRESENT | PAGE_SWAPPED);
}

static uint64_t count_resident(struct page_reader *pages, uint64_t start, uint64_t end,
			       uint64_t ahead)
{
	uint64_t size = (uint64_t)getpagesize(), bytes = 0;
	for (uint64_t at = start; at < end && !pages->failed; at += size)
		bytes += entry_of(pages, at, ahead) & PAGE_PRESENT ? size : 0;
	return bytes;
}

static uint64_t sample_resident(struct page_reader *pages, const struct region *region)
{
	uint64_t step = (region->end - region->start) / SAMPLES, bytes = 0;
	for (uint64_t i = 0; i < SAMPLES; i++) {
		uint64_t start = (region->start + i * step) & -(uint64_t)getpagesize();
		bytes += count_resident(pages, start, start + SAMPLE_SIZE, start + SAMPLE_SIZE - 1);
	}
	return (uint64_t)((double)bytes * (double)step / SAMPLE_SIZE);
}

void pages_estimate(struct page_reader *pages, struct region_list *regions, uint64_t total)
{
	uint64_t counted = 0, sampled = 0;
	array_for_each(region, regions) {
		// pagemap ends where the process's own addresses do.
		if (region->form == REGION_RESERVED || (int64_t)region->start < 0)
			continue;
		if (region->end - region->start > LARGEST_COUNTED)
			sampled += region->resident = sample_resident(pages, region);
		else
			counted += region->resident =
				count_resident(pages, region->start, region->end, UINT64_MAX);
	}
	// The error is in the samples, unless they are too slight to carry it.
	bool only_samples = sampled > total / 4 && counted < total;
	double factor = only_samples ? (double)(total - counted) / (double)sampled
				     : (double)total / (double)(counted + sampled ?: 1);
	array_for_each(region, regions)
		if (!only_samples || region->end - region->start > LARGEST_COUNTED)
			region->resident = (uint64_t)((double)region->resident * factor);
}
