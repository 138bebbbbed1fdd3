// The mappings and symbols of a process, and what an address is among them.
#include <inttypes.h>
#include <xxhash.h>

#include "collector/model/internal.h"

#define MAX_NAME_SIZE (4 * KIB)
// A name may turn up later, as in a perf map that grows.
#define RETRY_UNNAMED_NS NS_PER_S

static const struct symbol cut_symbol = {
	.range = { .start = FRAME_CUT, .end = FRAME_CUT + 1 },
	.serial = UINT64_MAX,
	.name = "[cut]",
};

static struct mapping *mapping_of(struct range *range)
{
	return range ? CONTAINER_OF(range, struct mapping, range) : NULL;
}

static struct symbol *symbol_of(struct range *range)
{
	return range ? CONTAINER_OF(range, struct symbol, range) : NULL;
}

static struct function *function_of(struct range *range)
{
	return range ? CONTAINER_OF(range, struct function, range) : NULL;
}

static struct process *owner_of(struct model *model, struct process *process, uint64_t address)
{
	return address >= KERNEL_START ? model_kernel_of(model, process) : process;
}

static void remove_symbols(struct process *process, uint64_t start, uint64_t end)
{
	for (struct range *range; (range = ranges_first_overlap(&process->symbols, start, end));) {
		ranges_remove(&process->symbols, range);
		free_all(symbol_of(range)->source, symbol_of(range));
		process->layout_version++;
	}
}

static void mapping_free(struct mapping *mapping)
{
	for (struct range *range; (range = mapping->functions.root);) {
		ranges_remove(&mapping->functions, range);
		free(function_of(range));
	}
	free_all(mapping->path, mapping->build_id, mapping->symbol_metadata, mapping);
}

static const char *module_of(const char *path)
{
	if (strncmp(path, GENERATED_CODE_PATH, strlen(GENERATED_CODE_PATH)) == 0)
		return "[jit]";
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

static struct mapping *insert_mapping(struct model *model, struct process *process,
				      struct mapping *mapping)
{
	mapping->module = module_of(mapping->path);
	mapping->serial = ++model->last_serial;
	ranges_insert(&process->mappings, &mapping->range);
	return mapping;
}

static void insert_part(struct model *model, struct process *process, const struct mapping *whole,
			uint64_t start, uint64_t end)
{
	struct mapping *part = must_new(struct mapping);
	part->range = (struct range){ .start = start, .end = end };
	part->file_offset = whole->file_offset + (start - whole->range.start);
	part->device = whole->device;
	part->inode = whole->inode;
	part->path = must_strdup(whole->path);
	part->build_id = copy_or_null(whole->build_id);
	insert_mapping(model, process, part);
}

static void cut_mapping(struct model *model, struct process *process, struct mapping *mapping,
			uint64_t start, uint64_t end)
{
	ranges_remove(&process->mappings, &mapping->range);
	if (mapping->range.start < start)
		insert_part(model, process, mapping, mapping->range.start, start);
	if (mapping->range.end > end)
		insert_part(model, process, mapping, end, mapping->range.end);
	mapping_free(mapping);
	process->layout_version++;
}

void address_space_unmap(struct model *model, struct process *process, uint64_t start, uint64_t end)
{
	for (struct range *range; (range = ranges_first_overlap(&process->mappings, start, end));)
		cut_mapping(model, process, mapping_of(range), start, end);
	remove_symbols(process, start, end);
}

void address_space_clear(struct model *model, struct process *process)
{
	address_space_unmap(model, process, 0, UINT64_MAX);
	map_deinit_freeing(&process->shared_text);
	map_deinit_freeing(&process->assemblies);
}

void address_space_inherit(struct model *model, struct process *child, const struct process *parent)
{
	if (child->mappings.root)
		return;
	for (struct range *range = NULL; (range = ranges_next(&parent->mappings, range));)
		insert_part(model, child, mapping_of(range), range->start, range->end);
	child->layout_version++;
}

static bool holds_generated_code(struct span path)
{
	return !path.size || span_equals(path, "//anon") || span_starts_with(path, "/memfd:");
}

static bool shows_same_bytes(const struct mapping *mapping, const struct mapping_info *info)
{
	return span_equals(info->path, mapping->path) &&
	       (!info->inode || !mapping->inode || info->inode == mapping->inode) &&
	       (!info->path.size ||
		info->start - info->file_offset == mapping->range.start - mapping->file_offset);
}

static char *to_hex(struct span bytes)
{
	char *hex = must_new_array(char, bytes.size * 2 + 1);
	for (size_t i = 0; i < bytes.size; i++)
		snprintf(hex + 2 * i, 3, "%02x", bytes.data[i]);
	return hex;
}

struct mapping *model_add_mapping(struct model *model, struct process *process,
				  const struct mapping_info *info)
{
	if (info->end <= info->start)
		return NULL;
	process = owner_of(model, process, info->start);
	scoped_free char *build_id = info->build_id.size ? to_hex(info->build_id) : NULL;

	struct mapping *old;
	while ((old = mapping_of(
			ranges_first_overlap(&process->mappings, info->start, info->end)))) {
		bool same = shows_same_bytes(old, info) &&
			    (!build_id || !old->build_id || strcmp(build_id, old->build_id) == 0);
		if (same && old->range.start <= info->start && old->range.end >= info->end)
			return old;
		// A JIT's memory is announced again whenever it grows, with the code still in it.
		if (!same &&
		    !(holds_generated_code(info->path) && holds_generated_code(span_of(old->path))))
			remove_symbols(process, max_u64(old->range.start, info->start),
				       min_u64(old->range.end, info->end));
		cut_mapping(model, process, old, info->start, info->end);
	}

	struct mapping *mapping = must_new(struct mapping);
	mapping->range = (struct range){ .start = info->start, .end = info->end };
	mapping->file_offset = info->file_offset;
	mapping->device = info->device;
	mapping->inode = info->inode;
	mapping->path = must_span_dup(info->path);
	mapping->build_id = take_ptr(&build_id);
	process->layout_version++;
	return insert_mapping(model, process, mapping);
}

static const char *share_text(struct process *process, struct span text)
{
	uint64_t key = text.size ? XXH3_64bits(text.data, text.size) : 0;
	char *copy = map_get(&process->shared_text, key);
	if (!copy) {
		copy = must_span_dup(text);
		must_put(&process->shared_text, key, copy);
	}
	return copy;
}

struct symbol *process_find_symbol(const struct process *process, uint64_t start, uint64_t size,
				   struct span name)
{
	struct symbol *symbol = symbol_of(ranges_find(&process->symbols, start));
	bool same = symbol && symbol->range.start == start && symbol->range.end - start == size &&
		    span_equals(name, symbol->name);
	return same ? symbol : NULL;
}

struct symbol *model_add_symbol(struct model *model, struct process *process, uint64_t start,
				uint64_t size, struct span name, struct span module,
				struct span tier)
{
	uint64_t end = start + size < start ? UINT64_MAX : start + size;
	if (end == start)
		return NULL;
	process = owner_of(model, process, start);
	name.size = min_u64(name.size, MAX_NAME_SIZE);
	struct symbol *symbol = process_find_symbol(process, start, end - start, name);
	if (symbol && span_equals(module, symbol->module ?: ""))
		return symbol;
	remove_symbols(process, start, end);

	symbol = must(calloc(1, sizeof(*symbol) + name.size + 1));
	symbol->range = (struct range){ .start = start, .end = end };
	symbol->serial = ++model->last_serial;
	symbol->name = name.size ? memcpy(symbol + 1, name.data, name.size) : "";
	if (module.size || tier.size) {
		symbol->module = share_text(process, module);
		symbol->tier = share_text(process, tier);
	}
	ranges_insert(&process->symbols, &symbol->range);
	// A symbol from the namer changes no earlier result: it would have been found then too.
	process->layout_version += !model->naming;
	return symbol;
}

void model_add_function(struct model *model, struct process *process, uint64_t start, uint64_t size)
{
	struct mapping *mapping = mapping_of(ranges_find(&process->mappings, start));
	if (!mapping || !size || size > mapping->range.end - start ||
	    ranges_first_overlap(&mapping->functions, start, start + size))
		return;
	struct function *function =
		must_make(struct function, .range.start = start, .range.end = start + size,
			  .serial = ++model->last_serial);
	ranges_insert(&mapping->functions, &function->range);
	process->layout_version += !model->naming;
}

void symbol_set_source(struct symbol *symbol, struct span source)
{
	if (!symbol || !source.size)
		return;
	source.size = min_u64(source.size, MAX_NAME_SIZE);
	free(symbol->source);
	symbol->source = must_span_dup(source);
}

void symbol_set_assembly(struct process *process, struct symbol *symbol, uint32_t token,
			 struct span path, struct span pdb_id)
{
	if (!symbol || symbol->source || !symbol->module || pdb_id.size != PDB_ID_SIZE)
		return;
	uint64_t key =
		XXH3_64bits_withSeed(path.data, path.size, XXH3_64bits(pdb_id.data, PDB_ID_SIZE));
	struct assembly_file *assembly = map_get(&process->assemblies, key);
	if (!assembly) {
		assembly = must(calloc(1, sizeof(*assembly) + path.size + 1));
		memcpy(assembly->pdb_id, pdb_id.data, PDB_ID_SIZE);
		if (path.size)
			memcpy(assembly->path, path.data, path.size);
		must_put(&process->assemblies, key, assembly);
	}
	symbol->assembly = assembly;
	symbol->token = token;
}

bool symbol_lacks_assembly(const struct symbol *symbol)
{
	return symbol && symbol->module && !*symbol->module;
}

void address_space_apply_code(struct model *model, struct process *process,
			      const struct code_info *code)
{
	uint64_t end = code->start + code->size;
	if (code->reason == CODE_UNLOADED) {
		remove_symbols(process, code->start, end);
	} else if (code->reason == CODE_LOADED ||
		   !ranges_first_overlap(&process->symbols, code->start, end) ||
		   symbol_lacks_assembly(
			   process_find_symbol(process, code->start, code->size, code->name))) {
		struct symbol *symbol = model_add_symbol(model, process, code->start, code->size,
							 code->name, code->module, code->tier);
		symbol_set_assembly(owner_of(model, process, code->start), symbol,
				    (uint32_t)code->token, code->path, code->pdb_id);
	}
}

static void ask_for_name(struct model *model, struct namer *namer, struct process *owner,
			 uint64_t address)
{
	if (!namer || ranges_find(&owner->symbols, address))
		return;
	model->naming = true;
	namer->name(namer, model, owner, mapping_of(ranges_find(&owner->mappings, address)),
		    address);
	model->naming = false;
}

static bool ask_for_source(struct namer *namer, const struct process *owner, struct symbol *symbol)
{
	return !namer || !namer->locate || symbol->source || namer->locate(namer, owner, symbol);
}

static struct frame look_up(struct model *model, struct process *owner, uint64_t address)
{
	struct namer *namer = model->namer;
	ask_for_name(model, namer, owner, address);
	struct mapping *mapping = mapping_of(ranges_find(&owner->mappings, address));
	if (namer && namer->describe && mapping && !mapping->described) {
		mapping->described = true;
		namer->describe(namer, owner, mapping);
	}
	ask_for_name(model, model->second_namer, owner, address);

	struct symbol *symbol = symbol_of(ranges_find(&owner->symbols, address));
	if (namer && symbol && symbol->assembly && ask_for_source(namer, owner, symbol) &&
	    ask_for_source(model->second_namer, owner, symbol))
		symbol->assembly = NULL;
	struct range *function =
		mapping && !symbol ? ranges_find(&mapping->functions, address) : NULL;
	return (struct frame){ mapping, symbol, function_of(function) };
}

struct frame model_resolve(struct model *model, struct process *process, uint64_t address)
{
	if (address == FRAME_CUT)
		return (struct frame){ .symbol = &cut_symbol };
	struct process *owner = owner_of(model, process, address);
	uint64_t hash = (address + (owner->serial << 40)) * 0x9e3779b97f4a7c15u;
	struct resolved *cached = &model->resolve_cache[(hash >> 40) % RESOLVE_CACHE_SIZE];
	if (cached->address == address && cached->owner_serial == owner->serial &&
	    cached->layout_version == owner->layout_version &&
	    (cached->frame.symbol || model->now_ns - cached->time_ns < RETRY_UNNAMED_NS))
		return cached->frame;

	struct frame frame = look_up(model, owner, address);
	*cached = (struct resolved){ owner->serial, address, model->now_ns, owner->layout_version,
				     frame };
	return frame;
}

struct mapping_info mapping_describe(const struct mapping *mapping)
{
	return (struct mapping_info){ .start = mapping->range.start,
				      .end = mapping->range.end,
				      .path = span_of(mapping->path),
				      .file_offset = mapping->file_offset,
				      .device = mapping->device,
				      .inode = mapping->inode };
}

const char *frame_module(struct frame frame)
{
	if (frame.symbol && frame.symbol->module)
		return frame.symbol->module;
	return frame.mapping ? frame.mapping->module : "";
}

void frame_append_name(struct buffer *out, struct frame frame, uint64_t address)
{
	const struct mapping *mapping = frame.mapping;
	if (frame.symbol)
		buffer_puts(out, frame.symbol->name);
	else if (mapping && *mapping->module)
		buffer_printf(out, "%s+0x%" PRIx64, mapping->module,
			      address - mapping->range.start + mapping->file_offset);
	else
		buffer_printf(out, "0x%" PRIx64, address);
}
