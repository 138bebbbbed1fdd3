// /proc/PID/smaps, whose layout and paths a process chooses.
#include "collector/source/memory/touches.h"
#include "tests/fuzz/seeds.h"

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"7f0000000000-7f0000021000 rw-p 00000000 00:00 0 \nRss:   28 kB\n"
		"7f0000021000-7f0004000000 ---p 00000000 00:00 0 \n"
		"7f0004000000-7f0004400000 rw-p 00000000 00:00 0 \nRss: 4096 kB\nAnonHugePages: "
		"2048 kB\n"
		"7f0004400000-7f0104000000 ---p 00000000 00:00 0 \n",
		"1000-2000 ---p 00000000 00:00 0 \n2000-802000 rw-p 00000000 00:00 0 \nRss: 8 kB\n"
		"900000-a00000 r-xs 00001000 00:01 42  /memfd:doublemapper (deleted)\nRss: 64 kB\n"
		"a00000-b00000 r--p 00000000 fe:01 43  /app/Shop.dll\nRss: 4 kB\nVmFlags: rd mr\n",
	};
	fuzz_seed_texts(seeds, ARRAY_SIZE(seeds));
}

static bool is_odd(void *context, uint64_t address, uint64_t ahead)
{
	return address >> 12 & 1;
}

static void touch_each(const struct region_list *regions)
{
	struct touches touches = { 0 };
	struct touch_list made = { 0 }, steps = { 0 };
	array_for_each(region, regions)
		*array_add(&made) = (struct page_touch){ .address = region->start, .bytes = MIB };
	for (int round = 0; round < 2; round++)
		touches_review(&touches, &made, regions, 4, is_odd, NULL, &steps);
	touches_deinit(&touches);
	array_deinit(&made);
	array_deinit(&steps);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_free char *text = must_span_dup((struct span){ data, size });
	struct region_list regions = { 0 };
	for (char *rest = text; rest;)
		regions_add_line(&regions, strsep(&rest, "\n"));
	regions_classify(&regions, size % 2 || regions_show_runtime(&regions));
	struct memory_reading reading = { 0 };
	regions_add_up(&regions, &reading);
	for (unsigned owner = 0; owner < OWNER_COUNT; owner++)
		reading.resident -= reading.owners[owner];
	if (reading.resident ||
	    reading.main_arena + reading.thread_arenas > reading.owners[OWNER_NATIVE_HEAP])
		abort();
	array_for_each(region, &regions)
		if (regions_find(&regions, region->end - 1) != region)
			abort();
	touch_each(&regions);
	array_deinit(&regions);
	return 0;
}
