#include "collector/symbols/kernel/kallsyms.h"

#define MAX_SYMBOLS (1u << 20)

static uint32_t add_text(struct kallsyms *table, const char *text)
{
	size_t offset = table->text.size;
	buffer_append(&table->text, text, strlen(text) + 1);
	must_be_whole(&table->text);
	return (uint32_t)offset;
}

static const char *text_at(const struct kallsyms *table, uint32_t offset)
{
	return (const char *)table->text.data + offset;
}

// The linker's marks for where kinds of code begin and end.
static bool is_boundary(const char *name)
{
	return name[0] == '_' &&
	       (span_ends_with(span_of(name), "_text_start") ||
		span_ends_with(span_of(name), "_text_end") || strcmp(name, "_text") == 0 ||
		strcmp(name, "_stext") == 0 || strcmp(name, "_etext") == 0);
}

// "ffffffffc0201000 t name\t[module]"
static void add_line(struct kallsyms *table, char *line, uint32_t *module)
{
	char *rest;
	uint64_t start = strtoull(line, &rest, 16);
	if (!start || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return;
	bool code = strchr("tTwW", rest[1]);
	rest += 3;
	const char *name = strsep(&rest, "\t\n");
	const char *module_name = strsep(&rest, " \n") ?: "";
	// Padding before each function, which never runs; and the kernel's data, which is far away.
	// On arm64 the end of the code counts as data.
	if (strncmp(name, "__pfx_", 6) == 0 ||
	    (!code && !*module_name && strcmp(name, "_etext") != 0))
		return;
	if (!*module_name && strcmp(name, "_stext") == 0)
		table->text_start = start;
	if (!*module_name && strcmp(name, "_etext") == 0)
		table->text_end = start;
	if (strcmp(text_at(table, *module), module_name) != 0)
		*module = add_text(table, module_name);
	*array_add(&table->symbols) = (struct kernel_symbol){
		start, code && *name && !is_boundary(name) ? add_text(table, name) : 0, *module
	};
}

// Of the symbols at one address, the last is taken: one with a name, and the latest listed.
ORDER(compare_symbols, struct kernel_symbol,
      COMPARE(a->start, b->start) ?: COMPARE(a->name, b->name));

void kallsyms_read(struct kallsyms *table, FILE *file)
{
	table->symbols.count = table->text.size = 0;
	table->text_start = table->text_end = 0;
	uint32_t module = add_text(table, "");
	char line[1024];
	while (table->symbols.count < MAX_SYMBOLS && fgets_unlocked(line, sizeof(line), file))
		add_line(table, line, &module);
	array_sort(&table->symbols, compare_symbols);
}

void kallsyms_deinit(struct kallsyms *table)
{
	array_deinit(&table->symbols);
	buffer_deinit(&table->text);
}

bool kallsyms_find(const struct kallsyms *table, uint64_t address, struct kernel_function *found)
{
	const struct kernel_symbol *symbols = table->symbols.items;
	size_t next = 0;
	for (size_t high = table->symbols.count; next < high;) {
		size_t middle = next + (high - next) / 2;
		if (symbols[middle].start <= address)
			next = middle + 1;
		else
			high = middle;
	}
	if (!next || !symbols[next - 1].name)
		return false;
	*found = (struct kernel_function){
		.start = symbols[next - 1].start,
		.end = next < table->symbols.count ? symbols[next].start : UINT64_MAX,
		.name = text_at(table, symbols[next - 1].name),
		.module = text_at(table, symbols[next - 1].module),
	};
	return true;
}
