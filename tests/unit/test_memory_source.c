// Whose each mapping is, what becomes of sampled touches, and which limit counts.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "collector/base/text.h"
#include "collector/platform/procfs.h"
#include "collector/source/memory/look.h"
#include "tests/unit/child.h"
#include "tests/unit/scratch_directory.h"

#define BASE UINT64_C(0x7f0000000000)
#define PAGE (4 * KIB)
#define STACK "-4 +8192 "
#define ARENA "+132 -65404 "
#define GC_RANGE "+68 -32700 +6000 -2192 +4 -1048572 "

static void add_region(struct region_list *regions, uint64_t start, uint64_t size, const char *mode,
		       const char *path, uint64_t resident)
{
	regions_add_line(regions, text_format("%" PRIx64 "-%" PRIx64 " %s 00000000 00:01 %d  %s",
					      start, start + size, mode, *path == '/' ? 9 : 0, path)
					  .text);
	regions_add_line(regions, text_format("Rss:  %" PRIu64 " kB", resident / KIB).text);
}

// Sizes in KiB: "+" is in use, "-" is reserved, and "_" is a hole. Gives a letter for each in use.
static struct short_text owners_of(const char *layout, bool has_runtime)
{
	struct region_list regions = { 0 };
	uint64_t at = BASE;
	for (char *rest = (char *)layout; *rest; rest++) {
		char sign = *rest;
		uint64_t size = strtoull(rest + 1, &rest, 10) * KIB;
		if (sign != '_')
			add_region(&regions, at, size, sign == '+' ? "rw-p" : "---p", "", 0);
		at += size;
	}
	regions_classify(&regions, has_runtime);
	struct short_text letters = { 0 };
	array_for_each(region, &regions)
		if (region->form != REGION_RESERVED)
			letters.text[strlen(letters.text)] =
				region->form == REGION_ARENA_HEAP ? 'a' : "gnrsfo"[region->owner];
	array_deinit(&regions);
	return letters;
}

static void anonymous_memory_is_told_by_its_layout(void **state)
{
	static const struct {
		const char *name, *layout, *owners;
	} cases[] = {
		{ "the GC's regions", GC_RANGE, "ggg" },
		{ "arenas before and behind them", ARENA "+68 -32700 +4 -1015804 " ARENA, "agga" },
		{ "the same among others", "+68 -32700 +4 -32764 " ARENA "+4 -1048572 ", "gggg" },
		{ "an aligned stack right under an arena", "_57340 " STACK ARENA, "sa" },
		{ "an aligned block right under an arena", "_49152 +16384 " ARENA, "na" },
		{ "an aligned block right under a stack", "_16376 +40964 " STACK "_4 ", "ns" },
		{ "a stack right under the GC's regions", "_24572 " STACK GC_RANGE, "sggg" },
		{ "a leak right under the GC's tables", "_4 +204876 -24020 +80 -396 " GC_RANGE,
		  "nrggg" },
		{ "the segments of .NET 6", "_65528 +9544 -252600 +72 -131008 ", "gg" },
		{ "a small reservation", "+192 -3904 ", "r" },
		{ "a stack that merged with a block", "-4 +212992 ", "n" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct short_text got = owners_of(cases[i].layout, true);
		if (strcmp(got.text, cases[i].owners) != 0)
			fail_msg("%s: %s, not %s", cases[i].name, got.text, cases[i].owners);
	}
	assert_string_equal(owners_of(GC_RANGE, false).text, "nnn");
}

static void named_memory_is_told_by_its_path_and_all_adds_up(void **state)
{
	static const char *const paths[] = { "[heap]",		 "/memfd:doublemapper (deleted)",
					     "/a/libcoreclr.so", "[stack]",
					     "/app/Shop.dll",	 "/dev/zero (deleted)" };
	struct region_list regions = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		add_region(&regions, BASE + i * MIB, MIB, "rw-p", paths[i], PAGE << i);
	// It grew while the file was read, and is listed again.
	add_region(&regions, BASE + 5 * MIB, 2 * MIB, "rw-p", paths[5], PAGE << 5);
	regions_classify(&regions, regions_show_runtime(&regions));
	struct memory_reading reading = { 0 };
	regions_add_up(&regions, &reading);
	const uint64_t expected[] = { 0, PAGE, 6 * PAGE, 8 * PAGE, 16 * PAGE, 32 * PAGE };
	assert_memory_equal(reading.owners, expected, sizeof(expected));
	assert_int_equal(reading.resident, 63 * PAGE);
	assert_int_equal(reading.main_arena, PAGE);
	array_deinit(&regions);
}

static bool is_below(void *end, uint64_t address, uint64_t ahead)
{
	assert_true(ahead >= address);
	return address < *(const uint64_t *)end;
}

// The touches are pairs of a page and its faults. Gives "+page:KiB" for kept, "-page" for released.
static struct short_text review(struct touches *touches, const struct region_list *regions,
				uint64_t resident_pages, const char *pairs)
{
	struct touch_list made = { 0 }, steps = { 0 };
	for (char *rest = (char *)pairs; *rest;) {
		uint64_t page = strtoull(rest, &rest, 10), faults = strtoull(rest + 1, &rest, 10);
		*array_add(&made) = (struct page_touch){ .address = BASE + page * PAGE,
							 .bytes = faults * PAGE };
	}
	touches_review(touches, &made, regions, 3, is_below,
		       &(uint64_t){ BASE + resident_pages * PAGE }, &steps);
	struct short_text text = { 0 };
	array_for_each(step, &steps) {
		uint64_t page = (step->address - BASE) / PAGE;
		text = step->step == TOUCH_KEPT ? text_format("%s+%" PRIu64 ":%" PRIu64, text.text,
							      page, step->bytes / KIB)
						: text_format("%s-%" PRIu64, text.text, page);
	}
	array_deinit(&made);
	array_deinit(&steps);
	return text;
}

static void a_touch_is_followed_until_its_page_goes_or_is_touched_again(void **state)
{
	struct region_list regions = { 0 };
	add_region(&regions, BASE, 4 * MIB, "rw-p", "", 4 * MIB);
	scoped(touches_deinit) struct touches touches = { 0 };
	assert_string_equal(review(&touches, &regions, 500, "1x1 100x64 600x1 5000x1").text,
			    "+1:4+100:256-600-5000");
	assert_string_equal(review(&touches, &regions, 500, "").text, "");
	assert_string_equal(review(&touches, &regions, 500, "1x2 102x64").text, "+1:8-100+102:256");
	// Beyond the room for three, the oldest is no longer followed.
	assert_string_equal(review(&touches, &regions, 500, "200x1 300x1").text, "+200:4+300:4");
	assert_string_equal(review(&touches, &regions, 0, "").text, "-102-200-300");
	array_deinit(&regions);
}

static void a_fault_weighs_what_it_brought(void **state)
{
	struct region_list regions = { 0 };
	add_region(&regions, BASE, 8 * MIB, "rw-p", "", 8 * MIB);
	regions_add_line(&regions, "AnonHugePages:  8192 kB");
	add_region(&regions, BASE + 8 * MIB, 8 * MIB, "r--s", "/data", MIB);
	scoped(touches_deinit) struct touches touches = { 0 };
	assert_string_equal(review(&touches, &regions, 9999, "0x1").text, "+0:2048");
	regions.items[1].resident += MIB;
	assert_string_equal(review(&touches, &regions, 9999, "").text, "");
	assert_string_equal(review(&touches, &regions, 9999, "2048x1 3000x3").text,
			    "+2048:256+3000:768");
	assert_string_equal(review(&touches, &regions, 9999, "4000x1").text, "+4000:4");
	array_deinit(&regions);
}

static void put_file(const char *directory, const char *name, const char *text)
{
	mkdir(directory, 0700);
	scoped_file FILE *file = fopen(text_format("%s/%s", directory, name).text, "we");
	assert_non_null(file);
	fputs(text, file);
}

static void the_limit_with_the_least_room_counts(void **state)
{
	char pod[] = "./pod", app[] = "./pod/app", path[] = "/pod/app";
	put_file(pod, "memory.max", "9000000\n");
	put_file(pod, "memory.current", "8900000\n");
	put_file(pod, "memory.stat",
		 "anon 5000000\nfile 3500000\nshmem 3000000\ninactive_file 300000\nactive_file "
		 "200000\n");
	put_file(app, "memory.max", "max\n");
	put_file(app, "memory.high", "6000000\n");
	put_file(app, "memory.current", "1000000\n");
	put_file(app, "memory.stat", "anon 1000000\n");
	struct limit_place place = { app, path };
	struct memory_reading reading = { 0 };
	struct limit_cache cache = { 0 };
	limit_read(&place, &cache, &reading);
	assert_true(span_equals(reading.limit_cgroup, "/pod"));
	assert_int_equal(reading.limit_version, 2);
	assert_int_equal(reading.used, 8400000);
	assert_int_equal(reading.tmpfs, 3000000);
	assert_int_equal(reading.page_cache, 500000);

	put_file(app, "memory.current", "5900000\n");
	reading = (struct memory_reading){ 0 };
	cache.expiry_ns = 0;
	limit_read(&place, &cache, &reading);
	limit_cache_deinit(&cache);
	assert_true(span_equals(reading.limit_cgroup, "/pod/app"));
	assert_int_equal(reading.limit, 6000000);
}

// Its size stays the same, but half of what it had touched becomes another owner's.
static void move_pages_to_a_stack(void)
{
	static uint8_t *anonymous_pages, *untouched;
	if (!anonymous_pages) {
		anonymous_pages =
			mmap(NULL, 64 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		untouched = anonymous_pages + 32 * MIB;
		mprotect(anonymous_pages, 20 * MIB, PROT_READ | PROT_WRITE);
		memset(anonymous_pages, 1, 8 * MIB);
		munmap(untouched - 2 * PAGE, PAGE);
		mprotect(untouched, 4 * MIB, PROT_READ | PROT_WRITE);
		return;
	}
	madvise(anonymous_pages, 4 * MIB, MADV_DONTNEED);
	memset(untouched, 1, 4 * MIB);
}

static void owners_are_read_again_only_after_a_change(void **state)
{
	struct child child = child_start(move_pages_to_a_stack);
	struct limit_cache cache = { 0 };
	struct watched_memory memory = { child.pid, procfs_identity(child.pid), .limits = &cache };
	struct touch_list none = { 0 };
	struct memory_reading first, same, moved;
	child_step(&child);
	assert_true(memory_look(&memory, &none, 0, &first, &none));
	memory.cost_ns = 0;
	assert_true(memory_look(&memory, &none, 0, &same, &none));
	assert_int_equal(memory.cost_ns, 0);
	assert_memory_equal(same.owners, first.owners, sizeof(first.owners));
	assert_true(same.basis == OWNERS_COUNTED && same.resident == first.resident);

	child_step(&child);
	assert_true(memory_look(&memory, &none, 0, &moved, &none));
	assert_true(moved.owners[OWNER_STACKS] >= first.owners[OWNER_STACKS] + 4 * MIB);
	child_end(&child);
	watched_memory_deinit(&memory);
	limit_cache_deinit(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(anonymous_memory_is_told_by_its_layout),
		cmocka_unit_test(owners_are_read_again_only_after_a_change),
		cmocka_unit_test(named_memory_is_told_by_its_path_and_all_adds_up),
		cmocka_unit_test(a_touch_is_followed_until_its_page_goes_or_is_touched_again),
		cmocka_unit_test(a_fault_weighs_what_it_brought),
		cmocka_unit_test(the_limit_with_the_least_room_counts),
	};
	return cmocka_run_group_tests(tests, enter_scratch_directory, leave_scratch_directory);
}
