#include "collector/analysis/heap/types.h"

#include <ctype.h>
#include <inttypes.h>

#include "nettrace/base/utf.h"

void heap_types_deinit(struct heap_types *types)
{
	array_deinit_freeing_member(&types->list, name);
	map_deinit(&types->indexes);
	map_deinit_freeing(&types->module_paths);
}

uint32_t heap_types_index(struct heap_types *types, uint64_t id)
{
	uint64_t place = MAP_NUMBER(map_get(&types->indexes, id));
	if (!place) {
		array_add(&types->list)->id = id;
		place = types->list.count;
		must_put(&types->indexes, id, MAP_VALUE(place));
	}
	return place - 1;
}

static char *to_utf8(struct span utf16)
{
	scoped_buffer struct buffer text = { 0 };
	utf16_to_utf8(&text, utf16);
	return must_strdup(buffer_text(&text));
}

// Turns "List`1[System.String[]]" into "List<System.String[]>", in place.
static void use_csharp_brackets(char *name)
{
	char *out = name;
	for (const char *in = name; *in;) {
		size_t commas = *in == '[' ? strspn(in + 1, ",") : 0;
		if (*in == '`' && isdigit((unsigned char)in[1])) {
			in += 1 + strspn(in + 1, "0123456789");
		} else if (*in == '[' && in[1 + commas] == ']') {
			memmove(out, in, commas + 2);
			out += commas + 2;
			in += commas + 2;
		} else {
			*out++ = *in == '[' ? '<' : *in == ']' ? '>' : *in;
			in++;
		}
	}
	*out = '\0';
}

void heap_types_set_name(struct heap_types *types, uint64_t id, uint64_t module_id,
			 struct span utf16_name)
{
	uint32_t index = heap_types_index(types, id);
	struct heap_type *type = &types->list.items[index];
	free(type->name);
	type->module_id = module_id;
	// NativeAOT keeps no names.
	type->name = utf16_name.size ? to_utf8(utf16_name) : must_format("Type(%#" PRIx64 ")", id);
	use_csharp_brackets(type->name);
}

void heap_types_set_module(struct heap_types *types, uint64_t module_id, struct span utf16_path)
{
	free(map_remove(&types->module_paths, module_id));
	must_put(&types->module_paths, module_id, to_utf8(utf16_path));
}

const char *heap_types_module(const struct heap_types *types, const struct heap_type *type)
{
	return map_get(&types->module_paths, type->module_id);
}

ORDER(by_name, struct heap_total, strcmp(a->name, b->name) ?: strcmp(a->module, b->module));

ORDER(by_falling_bytes, struct heap_total, COMPARE(b->bytes, a->bytes) ?: by_name(a, b));

// An assembly that is loaded twice has two types of each name.
static void join_namesakes(struct heap_totals *totals)
{
	array_sort(totals, by_name);
	size_t kept = 0;
	array_for_each(total, totals) {
		if (!kept || by_name(&totals->items[kept - 1], total) != 0) {
			totals->items[kept++] = *total;
			continue;
		}
		totals->items[kept - 1].count += total->count;
		totals->items[kept - 1].bytes += total->bytes;
		free_all(total->name, total->module);
	}
	totals->count = kept;
}

void heap_types_total(const struct heap_types *types, struct heap_totals *totals)
{
	array_for_each(type, &types->list) {
		if (!type->count)
			continue;
		*array_add(totals) = (struct heap_total){
			.name = must_strdup(type->name ?: ""),
			.module = must_strdup(basename(heap_types_module(types, type) ?: "")),
			.count = type->count,
			.bytes = type->bytes,
		};
	}
	join_namesakes(totals);
	array_sort(totals, by_falling_bytes);
}

void heap_totals_deinit(struct heap_totals *totals)
{
	array_for_each(total, totals)
		free_all(total->name, total->module);
	array_deinit(totals);
}
