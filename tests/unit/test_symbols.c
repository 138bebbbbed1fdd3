// The sources of native names: ELF files, kallsyms, perf maps and mangled symbols.
#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include "collector/symbols/elf/demangle.h"
#include "collector/symbols/kernel/kallsyms.h"
#include "collector/symbols/named_file.h"
#include "collector/symbols/perf_map.h"
#include "tests/unit/memory_file.h"

// A function of 32 bytes with another inside it, then a gap, a symbol without a size, and aliases.
__asm__(".pushsection .text\n"
	".macro function name, size\n.type \\name, @function\n.size \\name, "
	"\\size\n\\name:\n.endm\n"
	"function outer, 32\n.skip 8\n"
	"function inner, 8\n.skip 40\n"
	"function sizeless, 0\n.skip 16\n"
	".globl __private_alias, public_alias\n"
	"function a, 16\nfunction __private_alias, 16\nfunction public_alias, 16\n.skip 16\n"
	".popsection");
extern const char outer[] __attribute__((visibility("hidden")));

static int find_file_offset(struct dl_phdr_info *program, size_t size, void *context)
{
	uint64_t *address = context;
	for (const Elf64_Phdr *p = program->dlpi_phdr; p < program->dlpi_phdr + program->dlpi_phnum;
	     p++) {
		uint64_t within = *address - program->dlpi_addr - p->p_vaddr;
		if (p->p_type == PT_LOAD && within < p->p_filesz) {
			*address = p->p_offset + within;
			break;
		}
	}
	return 1;
}

static uint64_t offset_of_outer(void)
{
	uint64_t offset = (uintptr_t)outer;
	dl_iterate_phdr(find_file_offset, &offset);
	return offset;
}

static int open_nothing(const struct file_use *use, const char *path)
{
	return -1;
}

static void names_end_where_their_symbols_do(void **state)
{
	static const struct {
		uint64_t at, start, size;
		const char *name;
	} cases[] = {
		{ 0, 0, 8, "outer" },		{ 8, 8, 8, "inner" }, { 15, 8, 8, "inner" },
		{ 31, 16, 16, "outer" },	{ 32, .name = "" },   { 50, .name = "" },
		{ 70, 64, 16, "public_alias" },
	};
	scoped_fd int fd = open("/proc/self/exe", O_RDONLY);
	struct file_use use = { fd, "/test", .open = open_nothing };
	struct named_file *file = named_file_create(&use);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(function_name_deinit) struct function_name function = { 0 };
		bool found =
			named_file_find(file, &use, offset_of_outer() + cases[i].at, &function);
		assert_string_equal(buffer_text(&function.name), cases[i].name);
		assert_int_equal(found, cases[i].size != 0);
		if (found) {
			assert_int_equal(function.code.start, offset_of_outer() + cases[i].start);
			assert_int_equal(function.code.size, cases[i].size);
		}
	}
	named_file_destroy(file);
}

static void a_file_that_shrinks_in_use_only_loses_names(void **state)
{
	scoped_fd int own = open("/proc/self/exe", O_RDONLY);
	scoped_buffer struct buffer bytes = { 0 };
	struct cursor whole = file_part_load(file_part_of(&own), 256 * MIB, &bytes);
	scoped_fd int fd = memory_file(whole.data, whole.size);
	struct file_use use = { fd, "/test", .open = open_nothing };
	struct named_file *file = named_file_create(&use);
	size_t named = 0, tries = 0;
	for (size_t size = whole.size; size; size = size * 3 / 4, tries++) {
		assert_int_equal(ftruncate(fd, (off_t)size), 0);
		scoped(function_name_deinit) struct function_name function = { 0 };
		if (named_file_find(file, &use, offset_of_outer(), &function)) {
			assert_string_equal(buffer_text(&function.name), "outer");
			named++;
		}
	}
	assert_in_range(named, 1, tries - 1);
	named_file_destroy(file);
}

static void symbols_are_demangled(void **state)
{
	static const char *const cases[][2] = {
		{ "_ZN4shop4Cart3addEi", "shop::Cart::add" },
		{ "_ZN4shop5totalIiEET_v.cold", "shop::total<int>" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_4shop4cart3add", "shop::cart::add" },
		{ "_Znot valid", "_Znot valid" },
		{ "i", "i" },
		// This would count through 62^10 lifetimes.
		{ "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1c", "_RNvMINvC1a1bFGzzzzzzzzzz_EuEu1c" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped_buffer struct buffer name = { 0 };
		demangle_append(&name, cases[i][0]);
		assert_string_equal(buffer_text(&name), cases[i][1]);
	}
}

static void a_symbol_that_explodes_stays_mangled(void **state)
{
	// Each type is a pair of the one before it.
	scoped_buffer struct buffer symbol = { 0 };
	buffer_puts(&symbol, "_Z1fI1pIiiE");
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		buffer_printf(&symbol, "S0_IS%c_S%c_E", *digit, *digit);
	buffer_puts(&symbol, "Evv");
	scoped_buffer struct buffer name = { 0 };
	demangle_append(&name, buffer_text(&symbol));
	assert_string_equal(buffer_text(&name), buffer_text(&symbol));
}

static void read_kallsyms(struct kallsyms *table, const char *text)
{
	scoped_file FILE *file = fmemopen((char *)text, strlen(text), "r");
	kallsyms_read(table, file);
}

static void kernel_functions_end_at_the_next_symbol(void **state)
{
	scoped(kallsyms_deinit) struct kallsyms table = { 0 };
	read_kallsyms(&table, "1000 T startup\n1000 T _stext\n1030 T __pfx_read\n1040 t read\n"
			      "1100 T _etext\n1200 D data\n"
			      "3100 d table\t[ext4]\n3000 t ext4_read\t[ext4]\n");
	static const struct {
		uint64_t address, end;
		const char *name, *module;
	} cases[] = {
		{ .address = 0xfff },
		{ 0x1000, 0x1040, "startup", "" },
		{ 0x10ff, 0x1100, "read", "" },
		{ .address = 0x1100 },
		{ 0x3010, 0x3100, "ext4_read", "[ext4]" },
		{ .address = 0x3100 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct kernel_function found;
		assert_int_equal(kallsyms_find(&table, cases[i].address, &found), !!cases[i].name);
		if (cases[i].name) {
			assert_string_equal(found.name, cases[i].name);
			assert_string_equal(found.module, cases[i].module);
			assert_int_equal(found.end, cases[i].end);
		}
	}
	assert_int_equal(table.text_end, 0x1100);
	read_kallsyms(&table, "1000 T _stext\n1040 t read\n2000 D _etext\n2000 D __start_rodata\n");
	assert_int_equal(table.text_end, 0x2000);
	read_kallsyms(&table, "0000 T _stext\n0000 t read\n0000 T _etext\n");
	assert_int_equal(table.text_end + table.symbols.count, 0);
}

static void ignore_entry(void *context, const struct perf_map_entry *added)
{
}

static void grow_map(struct perf_map *map, int fd, const char *text)
{
	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	assert_true(perf_map_update(map, file_part_of(&fd), ignore_entry, NULL));
}

static void assert_mapped(const struct perf_map *map, int fd, uint64_t address, const char *name)
{
	const struct perf_map_entry *entry = perf_map_find(map, address);
	scoped_buffer struct buffer storage = { 0 };
	struct span found = entry ? perf_map_name(entry, file_part_of(&fd), &storage) : span_of("");
	if (!span_equals(found, name))
		fail_msg("%#lx is '%.*s', not '%s'", address, SPAN_ARGS(found), name);
}

static void a_perf_map_is_followed_as_it_grows(void **state)
{
	scoped_fd int fd = memory_file("", 0);
	scoped(perf_map_deinit) struct perf_map map = { 0 };
	grow_map(&map, fd, "1000 100 JS:*add cart.js:3\nnonsense\n5000 0 empty\n0x2000 0x10 ha");
	assert_mapped(&map, fd, 0x10ff, "JS:*add cart.js:3");
	assert_mapped(&map, fd, 0x1100, "");
	assert_mapped(&map, fd, 0x2000, "");
	grow_map(&map, fd, "lf\n1080 10 newer\n");
	assert_mapped(&map, fd, 0x2000, "half");
	assert_mapped(&map, fd, 0x1080, "newer");
	assert_mapped(&map, fd, 0x1000, "");
}

static void a_perf_map_is_bounded(void **state)
{
	scoped_fd int fd = memory_file("", 0);
	scoped(perf_map_deinit) struct perf_map map = { 0 };
	scoped_buffer struct buffer text = { 0 };
	buffer_printf(&text, "1 1 %100000s\n", "1 1 too long");
	grow_map(&map, fd, buffer_text(&text));
	assert_int_equal(map.count, 0);
	text.size = 0;
	for (unsigned i = 1; i <= PERF_MAP_MAX_ENTRIES + 1; i++)
		buffer_printf(&text, "%x 1 f%u\n", i, i);
	grow_map(&map, fd, buffer_text(&text));
	assert_mapped(&map, fd, 1, "");
	assert_mapped(&map, fd, 2, "f2");
	assert_int_equal(map.count, PERF_MAP_MAX_ENTRIES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_end_where_their_symbols_do),
		cmocka_unit_test(a_file_that_shrinks_in_use_only_loses_names),
		cmocka_unit_test(symbols_are_demangled),
		cmocka_unit_test(a_symbol_that_explodes_stays_mangled),
		cmocka_unit_test(kernel_functions_end_at_the_next_symbol),
		cmocka_unit_test(a_perf_map_is_followed_as_it_grows),
		cmocka_unit_test(a_perf_map_is_bounded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
