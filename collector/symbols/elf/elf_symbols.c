#include "collector/symbols/elf/elf_symbols.h"

#include "collector/symbols/elf/demangle.h"

#define MAX_ENTRIES (4 * ELF_MAX_FUNCTIONS)
#define ENTRIES_A_READ 2048
#define MAX_ALIASES 16
#define MAX_LOOK_BACK 8 // For a function that has others inside it.

static bool is_code(const struct elf_file *elf, const Elf64_Sym *entry)
{
	unsigned type = ELF64_ST_TYPE(entry->st_info);
	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || !entry->st_name ||
	    entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS || !entry->st_size)
		return false;
	for (const struct elf_segment *s = elf->segments; s < elf->segments + elf->segment_count;
	     s++)
		if (s->executable && entry->st_value - s->address < s->size)
			return entry->st_size <= s->size - (entry->st_value - s->address);
	return false;
}

ORDER(compare_functions, struct elf_function, COMPARE(a->start, b->start) ?: COMPARE(b->size, a->size) ?: COMPARE(a->entry, b->entry));

static void add_function(struct elf_symbols *symbols, const Elf64_Sym *entry, uint32_t index)
{
	uint64_t start = entry->st_value - symbols->base;
	if (start <= UINT32_MAX && entry->st_size <= UINT32_MAX - start &&
	    symbols->functions.count < ELF_MAX_FUNCTIONS)
		*array_add(&symbols->functions) =
			(struct elf_function){ (uint32_t)start, (uint32_t)entry->st_size, index };
}

// The table is read piece by piece: libelf would load all of it, which can double our memory.
void elf_symbols_init(struct elf_symbols *symbols, const struct elf_file *elf,
		      struct elf_symbol_table table)
{
	*symbols = (struct elf_symbols){ .table = table, .base = elf->segments[0].address };
	uint8_t storage[ENTRIES_A_READ * sizeof(Elf64_Sym)];
	struct cursor c = { 0 };
	uint64_t count = min_u64(table.entries.size / sizeof(Elf64_Sym), MAX_ENTRIES);
	for (uint32_t i = 0; i < count && !c.failed; i++) {
		if (!cursor_left(&c))
			c = file_part_read_some(table.entries, i * sizeof(Elf64_Sym), storage,
						sizeof(storage));
		Elf64_Sym entry;
		cursor_copy(&c, &entry, sizeof(entry));
		if (is_code(elf, &entry))
			add_function(symbols, &entry, i);
	}
	array_sort(&symbols->functions, compare_functions);
}

// Replaces `name` with the symbol's, less any "@VERSION". Lower ranks are better; -1 is a failure.
static long read_name(struct elf_symbol_table table, uint32_t index, struct buffer *name)
{
	Elf64_Sym entry;
	name->size = 0;
	if (!file_part_read_nth(table.entries, 0, index, &entry, sizeof(entry)) ||
	    !file_part_append_string(table.names, entry.st_name, name))
		return -1;
	name->size = strcspn(buffer_text(name), "@");
	if (!name->size)
		return -1;
	// A symbol of an old version, as "cfree@GLIBC_2.2.5" is, has one '@' instead of two.
	const char *version = (const char *)name->data + name->size;
	long outdated = version[0] == '@' && version[1] != '@';
	long local = ELF64_ST_BIND(entry.st_info) == STB_LOCAL;
	long underscores = (long)strspn(buffer_text(name), "_");
	return local << 29 | outdated << 28 | underscores << 14 | (long)name->size;
}

bool elf_symbol_table_append_name(struct elf_symbol_table table, uint32_t entry,
				  struct buffer *name)
{
	scoped_buffer struct buffer mangled = { 0 };
	if (read_name(table, entry, &mangled) < 0)
		return false;
	demangle_append(name, buffer_text(&mangled));
	return true;
}

// Aliases lie side by side, and `last` is the last of them.
static uint32_t choose_alias(const struct elf_symbols *symbols, size_t last)
{
	const struct elf_function *functions = symbols->functions.items;
	scoped_buffer struct buffer name = { 0 };
	uint32_t best = functions[last].entry;
	long best_rank = -1;
	for (size_t i = last + 1; i-- && last - i < MAX_ALIASES;) {
		if (functions[i].start != functions[last].start ||
		    functions[i].size != functions[last].size)
			break;
		long rank = read_name(symbols->table, functions[i].entry, &name);
		if (rank >= 0 && (best_rank < 0 || rank <= best_rank)) {
			best_rank = rank;
			best = functions[i].entry;
		}
	}
	return best;
}

bool elf_symbols_find(const struct elf_symbols *symbols, uint64_t address, struct extent *code,
		      struct buffer *name)
{
	const struct elf_function *functions = symbols->functions.items;
	uint64_t offset = address - symbols->base;
	size_t next = 0;
	for (size_t high = symbols->functions.count; next < high;) {
		size_t middle = next + (high - next) / 2;
		if (functions[middle].start <= offset)
			next = middle + 1;
		else
			high = middle;
	}
	// The extent leaves out any function that lies inside this one.
	uint64_t start = 0;
	uint64_t limit = next < symbols->functions.count ? functions[next].start : UINT64_MAX;
	for (size_t i = next; i-- && next - i <= MAX_LOOK_BACK;) {
		uint64_t end = (uint64_t)functions[i].start + functions[i].size;
		if (end <= offset) {
			start = max_u64(start, end);
			continue;
		}
		start = max_u64(start, functions[i].start);
		*code = (struct extent){ symbols->base + start, min_u64(end, limit) - start };
		return elf_symbol_table_append_name(symbols->table, choose_alias(symbols, i), name);
	}
	return false;
}
