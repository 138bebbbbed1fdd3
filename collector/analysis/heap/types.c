#include "collector/analysis/heap/types.h"

#include <ctype.h>
#include <inttypes.h>

#include "nettrace/base/utf.h"

void heap_types_deinit(struct heap_types *types)
{
	array_for_each(type, &types->list)
		free_all(type->name, type->full_name);
	array_deinit(&types->list);
	array_deinit_freeing_member(&types->modules, path);
	map_deinit(&types->indexes);
	map_deinit(&types->module_indexes);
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

struct heap_type *heap_types_set_name(struct heap_types *types, uint64_t id, uint64_t module_id,
				      struct span utf16_name)
{
	uint32_t index = heap_types_index(types, id);
	struct heap_type *type = &types->list.items[index];
	free(type->name);
	type->module_id = module_id;
	// NativeAOT keeps no names.
	type->name = utf16_name.size ? to_utf8(utf16_name) : must_format("Type(%#" PRIx64 ")", id);
	use_csharp_brackets(type->name);
	return type;
}

void heap_types_set_module(struct heap_types *types, uint64_t module_id, struct span utf16_path,
			   struct span pdb_id)
{
	if (map_get(&types->module_indexes, module_id))
		return;
	struct heap_module *module = array_add(&types->modules);
	module->path = to_utf8(utf16_path);
	if (pdb_id.size == sizeof(module->pdb_id))
		memcpy(module->pdb_id, pdb_id.data, pdb_id.size);
	must_put(&types->module_indexes, module_id, MAP_VALUE(types->modules.count));
}

const char *heap_types_module(const struct heap_types *types, const struct heap_type *type)
{
	uint64_t place = MAP_NUMBER(map_get(&types->module_indexes, type->module_id));
	return place ? types->modules.items[place - 1].path : NULL;
}

ORDER(by_name, struct heap_total, strcmp(a->name, b->name) ?: strcmp(a->module, b->module));

ORDER(by_full_name, struct heap_total, by_name(a, b) ?: strcmp(a->full_name, b->full_name));

ORDER(by_falling_bytes, struct heap_total, COMPARE(b->bytes, a->bytes) ?: by_name(a, b));

// An assembly that is loaded twice has two types of each name.
static void join_namesakes(struct heap_totals *totals)
{
	array_sort(totals, by_full_name);
	size_t kept = 0;
	array_for_each(total, totals) {
		if (!kept || by_full_name(&totals->items[kept - 1], total) != 0) {
			totals->items[kept++] = *total;
			continue;
		}
		totals->items[kept - 1].count += total->count;
		totals->items[kept - 1].bytes += total->bytes;
		free_all(total->name, total->module);
	}
	totals->count = kept;
}

// The totals are in the order of their names.
static void tell_namesakes_apart(struct heap_totals *totals)
{
	for (size_t first = 0, end = 0; first < totals->count; first = end) {
		while (end < totals->count && !by_name(&totals->items[first], &totals->items[end]))
			end++;
		for (size_t i = first; i < end; i++) {
			struct heap_total *total = &totals->items[i];
			const char *full_name = take_ptr(&total->full_name);
			if (end - first == 1)
				break;
			free(total->name);
			total->name = must_strdup(full_name);
		}
	}
}

void heap_types_total(const struct heap_types *types, struct heap_totals *totals)
{
	array_for_each(type, &types->list) {
		if (!type->count)
			continue;
		*array_add(totals) = (struct heap_total){
			.name = must_strdup(type->name ?: ""),
			.module = must_strdup(basename(heap_types_module(types, type) ?: "")),
			.full_name = type->full_name ?: type->name ?: "",
			.count = type->count,
			.bytes = type->bytes,
		};
	}
	join_namesakes(totals);
	tell_namesakes_apart(totals);
	array_sort(totals, by_falling_bytes);
}

void heap_totals_deinit(struct heap_totals *totals)
{
	array_for_each(total, totals)
		free_all(total->name, total->module);
	array_deinit(totals);
}
