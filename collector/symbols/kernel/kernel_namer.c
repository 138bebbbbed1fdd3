#include "collector/symbols/kernel/kernel_namer.h"

#include <bpf/bpf.h>

#include "collector/base/clock.h"
#include "collector/base/log.h"
#include "collector/platform/procfs.h"
#include "collector/symbols/elf/elf_file.h"

#define KERNEL_PATH "vmlinux"
// Reading kallsyms takes tens of milliseconds, so the interval doubles while it finds nothing new.
#define MIN_READ_INTERVAL_NS NS_PER_S
#define MAX_READ_INTERVAL_NS (64 * NS_PER_S)
#define MAX_PROGRAMS 16384
#define MAX_PROGRAM_FUNCTIONS 256

static void add_program(struct kernel_namer *namer, uint32_t id)
{
	uint64_t starts[MAX_PROGRAM_FUNCTIONS] = { 0 };
	uint32_t sizes[MAX_PROGRAM_FUNCTIONS] = { 0 };
	struct bpf_prog_info info = {
		.nr_jited_ksyms = MAX_PROGRAM_FUNCTIONS,
		.jited_ksyms = (uintptr_t)starts,
		.nr_jited_func_lens = MAX_PROGRAM_FUNCTIONS,
		.jited_func_lens = (uintptr_t)sizes,
	};
	uint32_t info_size = sizeof(info);
	scoped_fd int fd = bpf_prog_get_fd_by_id(id);
	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &info_size) != 0)
		return;
	for (size_t i = 0; i < MAX_PROGRAM_FUNCTIONS && sizes[i]; i++)
		must_put(&namer->programs, starts[i], MAP_VALUE((uint64_t)id << 32 | sizes[i]));
}

static void read_symbols(struct kernel_namer *namer)
{
	bool first = !namer->read_ns;
	namer->read_ns = clock_now_ns();
	scoped_file FILE *file = fopen("/proc/kallsyms", "re");
	if (file)
		kallsyms_read(&namer->symbols, file);
	if (!namer->symbols.text_end) {
		if (first)
			log_warning(
				"kernel frames have no names: /proc/kallsyms hides its addresses; "
				"run with CAP_SYSLOG, and kernel.kptr_restrict below 2");
		return;
	}
	if (!procfs_read(&namer->modules, "/proc/modules"))
		namer->modules.size = 0;
	map_clear(&namer->programs);
	for (uint32_t id = 0, count = 0; count < MAX_PROGRAMS && !bpf_prog_get_next_id(id, &id);
	     count++)
		add_program(namer, id);
}

// "ext4 1130496 1 - Live 0xffffffffc0a00000": the size includes the module's data.
static bool find_module(struct kernel_namer *namer, const char *bracketed, struct mapping_info *out)
{
	size_t length = sub_or_zero(strlen(bracketed), 2);
	for (const char *line = buffer_text(&namer->modules); line; line = strchr(line, '\n')) {
		line += *line == '\n';
		const char *start = strstr(line, " 0x");
		if (!start || strncmp(line, bracketed + 1, length) != 0 || line[length] != ' ')
			continue;
		out->start = strtoull(start, NULL, 16);
		out->end = out->start + strtoull(line + length, NULL, 10);
		return true;
	}
	return false;
}

// Outside the kernel's own text, a function may be followed by a gap, or by code that came later.
static bool find_loaded(struct kernel_namer *namer, uint64_t address, struct kernel_function *found,
			struct mapping_info *mapping)
{
	if (!kallsyms_find(&namer->symbols, address, found) || !*found->module)
		return false;
	*mapping = (struct mapping_info){ .path = span_of(found->module) };
	struct mapping_info module;
	uint32_t size = (uint32_t)MAP_NUMBER(map_get(&namer->programs, found->start));
	uint64_t page_end = (found->start | ((uint64_t)getpagesize() - 1)) + 1;
	if (size) {
		found->end = found->start + size;
	} else if (find_module(namer, found->module, &module)) {
		struct kernel_function next;
		bool last = !kallsyms_find(&namer->symbols, found->end, &next) ||
			    strcmp(next.module, found->module) != 0;
		found->end = min_u64(found->end, last ? min_u64(module.end, page_end) : module.end);
		mapping->file_offset = found->start - module.start;
	} else if (strncmp(found->name, "bpf_prog_", 9) != 0) {
		found->end = min_u64(found->end, page_end);
	} else {
		return false;
	}
	// A module's code and data lie apart, among those of others, so each function is mapped
	// alone.
	mapping->start = found->start;
	mapping->end = found->end;
	return address < found->end;
}

// Then no other code can have taken its place.
static bool is_of_loaded_program(const struct kernel_namer *namer, uint64_t start)
{
	uint32_t id = MAP_NUMBER(map_get(&namer->programs, start)) >> 32;
	scoped_fd int fd = id ? bpf_prog_get_fd_by_id(id) : -1;
	return fd >= 0;
}

static bool find_after_reading(struct kernel_namer *namer, uint64_t address,
			       struct kernel_function *found, struct mapping_info *mapping)
{
	uint64_t interval = max_u64(namer->read_interval_ns, MIN_READ_INTERVAL_NS);
	bool known = find_loaded(namer, address, found, mapping);
	if (clock_now_ns() - namer->read_ns < interval ||
	    (known && is_of_loaded_program(namer, found->start)))
		return known;
	read_symbols(namer);
	bool named = find_loaded(namer, address, found, mapping);
	namer->read_interval_ns = named && !known ? 0 : min_u64(2 * interval, MAX_READ_INTERVAL_NS);
	return named;
}

void kernel_namer_name(struct kernel_namer *namer, struct model *model, struct process *kernel,
		       uint64_t address)
{
	if (!namer->read_ns)
		read_symbols(namer);
	const struct kallsyms *symbols = &namer->symbols;
	struct mapping_info mapping = {
		.start = symbols->text_end ? symbols->text_start : KERNEL_START,
		.end = symbols->text_end ?: UINT64_MAX,
		.path = span_of(KERNEL_PATH),
	};
	struct kernel_function found;
	bool named;
	if (address >= mapping.start && address < mapping.end)
		named = kallsyms_find(symbols, address, &found);
	else if (!(named = find_after_reading(namer, address, &found, &mapping)))
		return;
	model_add_mapping(model, kernel, &mapping);
	if (named)
		model_add_symbol(model, kernel, found.start, found.end - found.start,
				 span_of(found.name), span_of(""), span_of(""));
}

void kernel_namer_describe(struct mapping *mapping)
{
	scoped_buffer struct buffer notes = { 0 }, json = { 0 };
	struct elf_file elf = { 0 };
	if (strcmp(mapping->path, KERNEL_PATH) == 0 && procfs_read(&notes, "/sys/kernel/notes"))
		elf_read_build_id(cursor_of(notes.data, notes.size), elf.build_id);
	if (!*elf.build_id)
		return;
	mapping->build_id = mapping->build_id ?: must_strdup(elf.build_id);
	elf_file_append_symbol_metadata(&elf, 0, &json);
	mapping->symbol_metadata = must_span_dup(must_be_whole(&json));
}

void kernel_namer_deinit(struct kernel_namer *namer)
{
	kallsyms_deinit(&namer->symbols);
	map_deinit(&namer->programs);
	buffer_deinit(&namer->modules);
}
