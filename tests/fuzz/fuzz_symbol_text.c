// The text that names come from: perf maps, kallsyms and mangled symbols.
#include "collector/symbols/elf/demangle.h"
#include "collector/symbols/kernel/kallsyms.h"
#include "collector/symbols/perf_map.h"
#include "tests/fuzz/seeds.h"
#include "tests/unit/memory_file.h"

void fuzz_make_seeds(void)
{
	static const char *const seeds[] = {
		"1000 20 JS:*add /app/cart.js:3:1\n0x1010 0x40 py::run\n",
		"1000 T _stext\n1010 t read\n2000 T _etext\n3000 t bpf_prog_01_x\t[bpf]\n",
		"_ZNSt6vectorIiSaIiEE9push_backERKi",
		"_ZN4core3fmt5write17h0123456789abcdefE",
		"_RINvNtC3std3mem8align_ofFG_RL0_hEuE",
	};
	fuzz_seed_texts(seeds, ARRAY_SIZE(seeds));
}

static void read_entry_name(void *context, const struct perf_map_entry *added)
{
	scoped_buffer struct buffer name = { 0 };
	if (perf_map_name(added, file_part_of(context), &name).size != added->name_size)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped_fd int fd = memory_file(data, size);
	scoped(perf_map_deinit) struct perf_map map = { 0 };
	struct file_part file = file_part_of(&fd);
	perf_map_update(&map, file_part_slice(file, 0, size / 2), read_entry_name, &fd);
	perf_map_update(&map, file, read_entry_name, &fd);

	scoped_free char *text = must_span_dup((struct span){ data, size });
	scoped_buffer struct buffer name = { 0 };
	demangle_append(&name, text);

	scoped_file FILE *stream = fmemopen(text, strlen(text) + 1, "r");
	scoped(kallsyms_deinit) struct kallsyms table = { 0 };
	struct kernel_function found;
	kallsyms_read(&table, stream);
	if (kallsyms_find(&table, 0x1018, &found) &&
	    (found.start > 0x1018 || found.end <= 0x1018 || !*found.name))
		abort();
	return 0;
}
