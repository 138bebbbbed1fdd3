// An image lists its functions by address, but its methods by row and by signature. Opening one
// inverts the two lists of methods; names are read from the file when they are asked for.
#include "collector/symbols/managed/r2r.h"

#include "arch_symbols.h"
#include "collector/base/memory.h"
#include "collector/symbols/managed/r2r_function.h"
#include "collector/symbols/managed/r2r_tables.h"

#define R2R_MAGIC 0x00525452
#define MAX_FUNCTIONS (1u << 20)
#define MAX_TABLE_SIZE (16 * MIB)
#define MAX_COMPONENTS 1024
#define MAX_HANDLERS 4096 // Of one method.
#define MAX_SIGNATURE_SIZE 2048
#define COMPONENT_SIZE 16
#define IMPORT_SECTION_SIZE 20
#define MAX_IMPORT_SECTIONS 16
#define MAX_EAGER_IMPORTS 256
#define IMPORTS_ARE_EAGER 1
#define TRAP_SIGNATURE 0x031a // The bytes for a helper, and for IndirectTrapThreads.
#define CORE_LIBRARY_NAME "System.Private.CoreLib"

enum section {
	SECTION_FIRST = 100,
	SECTION_IMPORTS = 101,
	SECTION_FUNCTIONS = 102,
	SECTION_DEFINITIONS = 103,
	SECTION_INSTANCES = 109,
	SECTION_MANIFEST = 112,
	SECTION_COMPONENTS = 115,
	SECTION_MVIDS = 118,
	SECTION_HOT_AND_COLD = 120,
	SECTION_END,
};

struct sections {
	struct pe_directory of[SECTION_END - SECTION_FIRST];
};

// What starts at a function: nothing (it is an exception handler), the generic method at an
// offset in SECTION_INSTANCES, or a component's method by its row.
#define OWNER_NONE 0
#define OWNER_INSTANCE (1u << 31)
#define OWNER_ROW_BITS 21

struct r2r {
	struct pe pe;
	struct sections sections;
	struct file_part functions;
	uint32_t function_count, first_cold;
	uint32_t *owners; // By function.
	bool complete; // Every method was read, so a function without an owner is a handler.
	bool composite;
	struct ecma own, manifest; // Without rows where the image has none.
	uint32_t first_listed; // The number of the first assembly in the manifest.
	struct map embedded; // Metadata of components, by their place.
};

static struct file_part section_part(const struct r2r *image, enum section section)
{
	return pe_part(&image->pe, image->sections.of[section - SECTION_FIRST]);
}

static struct sections read_sections(struct file_part core_header)
{
	uint8_t storage[512];
	struct cursor c = file_part_read_some(core_header, 0, storage, sizeof(storage));
	struct sections sections = { 0 };
	cursor_le32(&c); // Flags.
	for (uint32_t left = cursor_le32(&c); left && !c.failed; left--) {
		uint32_t type = cursor_le32(&c);
		struct pe_directory place = pe_read_directory(&c);
		if (type >= SECTION_FIRST && type < SECTION_END)
			sections.of[type - SECTION_FIRST] = place;
	}
	return sections;
}

// A component has a CLI header, if its metadata is embedded, and a ReadyToRun header.
static struct pe_directory component_header(const struct r2r *image, uint32_t component, bool cli)
{
	uint8_t storage[COMPONENT_SIZE];
	struct cursor c =
		file_part_read(section_part(image, SECTION_COMPONENTS),
			       (uint64_t)component * COMPONENT_SIZE, storage, sizeof(storage));
	cursor_take(&c, cli ? 0 : COMPONENT_SIZE / 2);
	return pe_read_directory(&c);
}

struct indexer {
	struct r2r *image;
	uint32_t component;
	size_t budget; // Of bytes to read, since the tables of a hostile file may overlap.
};

static void claim_function(struct r2r *image, struct cursor entry_point, uint32_t owner)
{
	uint32_t value = r2r_read_unsigned(&entry_point);
	uint32_t function = value >> (value & 1 ? 2 : 1); // The low bits say if it has fixups.
	if (entry_point.failed || function >= image->function_count)
		image->complete = false;
	else if (image->owners[function] == OWNER_NONE)
		image->owners[function] = owner;
}

static void index_definition(void *context, uint32_t index, struct cursor element)
{
	struct indexer *indexer = context;
	element.failed |= (index + 1) >> OWNER_ROW_BITS != 0;
	claim_function(indexer->image, element, indexer->component << OWNER_ROW_BITS | (index + 1));
}

static void index_instance(void *context, uint32_t index, struct cursor element)
{
	struct indexer *indexer = context;
	size_t start = element.offset;
	if (!indexer->budget || !r2r_skip_signature(&element))
		element.failed = true;
	indexer->budget = sub_or_zero(indexer->budget, element.offset - start);
	claim_function(indexer->image, element, OWNER_INSTANCE | (uint32_t)start);
}

static void index_table(struct indexer *indexer, const struct sections *sections,
			enum section which)
{
	struct pe_directory place = sections->of[which - SECTION_FIRST];
	if (!place.size)
		return;
	scoped_buffer struct buffer storage = { 0 };
	struct cursor table =
		file_part_load(pe_part(&indexer->image->pe, place), indexer->budget / 2, &storage);
	indexer->budget -= table.size;
	if (which == SECTION_INSTANCES ? !r2r_visit_hash_table(table, index_instance, indexer)
				       : !r2r_visit_array(table, index_definition, indexer))
		indexer->image->complete = false;
}

static void index_methods(struct r2r *image)
{
	struct indexer indexer = { .image = image, .budget = 2 * MAX_TABLE_SIZE };
	uint64_t components = section_part(image, SECTION_COMPONENTS).size / COMPONENT_SIZE;
	image->composite = components;
	image->complete = components <= MAX_COMPONENTS;
	index_table(&indexer, &image->sections, SECTION_INSTANCES);
	if (!components)
		index_table(&indexer, &image->sections, SECTION_DEFINITIONS);
	for (; indexer.component < min_u64(components, MAX_COMPONENTS); indexer.component++) {
		struct file_part header =
			pe_part(&image->pe, component_header(image, indexer.component, false));
		struct sections sections = read_sections(header);
		image->complete &= header.size != 0;
		index_table(&indexer, &sections, SECTION_DEFINITIONS);
	}
}

// Cold code follows all other; a sorted list pairs its functions with those that they came from.
static bool read_cold_pair(const struct r2r *image, uint32_t index, uint32_t *cold, uint32_t *hot)
{
	uint8_t storage[8];
	struct cursor c =
		file_part_read(section_part(image, SECTION_HOT_AND_COLD),
			       (uint64_t)index * sizeof(storage), storage, sizeof(storage));
	*cold = cursor_le32(&c);
	*hot = cursor_le32(&c);
	return !c.failed;
}

// False if the file is no ReadyToRun image for this machine.
static bool read_header(const struct pe *pe, uint32_t *version, struct sections *sections)
{
	uint8_t storage[8];
	struct file_part header = pe_part_from(pe, pe_native_header(pe));
	struct cursor c = file_part_read(header, 0, storage, sizeof(storage));
	if (cursor_le32(&c) != R2R_MAGIC || pe->machine != R2R_MACHINE)
		return false;
	*version = (uint32_t)cursor_le16(&c) << 16;
	*version |= cursor_le16(&c);
	*sections = read_sections(file_part_slice(header, c.offset, header.size - c.offset));
	return true;
}

static uint32_t find_trap_among(const struct pe *pe, struct cursor section)
{
	struct pe_directory cells = pe_read_directory(&section);
	uint16_t flags = cursor_le16(&section);
	cursor_u8(&section); // The type.
	uint8_t cell_size = cursor_u8(&section);
	struct file_part list = pe_part_from(pe, cursor_le32(&section));
	if (!(flags & IMPORTS_ARE_EAGER) || cell_size != sizeof(uint64_t))
		return 0;
	uint8_t storage[MAX_EAGER_IMPORTS * sizeof(uint32_t)];
	struct cursor signatures = file_part_read_some(list, 0, storage, sizeof(storage));
	for (uint32_t at = 0; at < cells.size && cursor_left(&signatures); at += cell_size) {
		uint8_t bytes[2];
		struct cursor signature = file_part_read(pe_part_from(pe, cursor_le32(&signatures)),
							 0, bytes, sizeof(bytes));
		if (cursor_le16(&signature) == TRAP_SIGNATURE)
			return cells.rva + at;
	}
	return 0;
}

uint32_t r2r_find_trap_cell(const struct pe *pe)
{
	uint32_t version, cell = 0;
	struct sections sections;
	if (!read_header(pe, &version, &sections))
		return 0;
	uint8_t storage[MAX_IMPORT_SECTIONS * IMPORT_SECTION_SIZE];
	struct cursor c =
		file_part_read_some(pe_part(pe, sections.of[SECTION_IMPORTS - SECTION_FIRST]), 0,
				    storage, sizeof(storage));
	while (!cell && cursor_left(&c) >= IMPORT_SECTION_SIZE)
		cell = find_trap_among(pe, cursor_sub(&c, IMPORT_SECTION_SIZE));
	return cell;
}

struct r2r *r2r_open(const struct pe *pe)
{
	uint32_t version;
	struct sections sections;
	if (!read_header(pe, &version, &sections))
		return NULL;
	struct r2r *image = must_new(struct r2r);
	image->pe = *pe;
	image->sections = sections;
	image->functions = section_part(image, SECTION_FUNCTIONS);
	image->function_count = min_u64(image->functions.size / R2R_FUNCTION_SIZE, MAX_FUNCTIONS);
	image->owners = must_new_array(uint32_t, image->function_count);
	uint32_t hot;
	if (!read_cold_pair(image, 0, &image->first_cold, &hot))
		image->first_cold = image->function_count;
	index_methods(image);

	if (!image->composite)
		ecma_open(&image->own, pe_metadata(pe, pe->cli));
	ecma_open(&image->manifest, section_part(image, SECTION_MANIFEST));
	// The image's own references come first; from format 6.3 the manifest itself is next.
	image->first_listed =
		image->own.layout[ECMA_ASSEMBLY_REF].row_count + 1 + (version >= 0x60003);
	return image;
}

void r2r_close(struct r2r *image)
{
	if (!image)
		return;
	map_deinit_freeing(&image->embedded);
	free_all(image->owners, image);
}

size_t r2r_memory(const struct r2r *image)
{
	return sizeof(*image) + image->function_count * sizeof(uint32_t) +
	       image->embedded.count * sizeof(struct ecma);
}

uint32_t r2r_token(const struct r2r *image, const struct method_name *name)
{
	return name->metadata == &image->own ? ECMA_METHOD_DEF << 24 | name->row : 0;
}

struct search {
	struct r2r_assemblies assemblies;
	struct r2r *image;
	struct assembly_set *others;
};

static const struct ecma *find_embedded(struct r2r *image, uint32_t component)
{
	struct ecma *ecma = map_get(&image->embedded, component);
	if (ecma || component >= MAX_COMPONENTS)
		return ecma;
	struct file_part metadata =
		pe_metadata(&image->pe, component_header(image, component, true));
	if (metadata.size) {
		ecma = must_new(struct ecma);
		ecma_open(ecma, metadata);
		must_put(&image->embedded, component, ecma);
	}
	return ecma;
}

static bool has_name(const struct ecma *ecma, enum ecma_table table, uint32_t row, const char *name)
{
	scoped_buffer struct buffer found = { 0 };
	int column = table == ECMA_ASSEMBLY ? ECMA_ASSEMBLY_NAME : ECMA_ASSEMBLY_REF_NAME;
	return ecma_append_cell(ecma, table, row, column, &found) &&
	       span_equals(buffer_span(&found), name);
}

// The assemblies that the manifest lists start with the components of a composite image.
static const struct ecma *find_listed(struct search *search, uint32_t place)
{
	struct r2r *image = search->image;
	const struct ecma *embedded = find_embedded(image, place);
	if (embedded)
		return embedded;
	scoped_buffer struct buffer name = { 0 };
	uint8_t mvid[ECMA_GUID_SIZE];
	if (!ecma_append_cell(&image->manifest, ECMA_ASSEMBLY_REF, place + 1,
			      ECMA_ASSEMBLY_REF_NAME, &name))
		return NULL;
	if (!file_part_read_nth(section_part(image, SECTION_MVIDS), 0, place, mvid, sizeof(mvid)))
		memset(mvid, 0, sizeof(mvid));
	return assembly_set_find(search->others, buffer_text(&name), mvid);
}

static const struct ecma *find_named(struct search *search, const char *name)
{
	static const uint8_t any_build[ECMA_GUID_SIZE];
	const struct r2r *image = search->image;
	if (has_name(&image->own, ECMA_ASSEMBLY, 1, name))
		return &image->own;
	uint32_t count = image->manifest.layout[ECMA_ASSEMBLY_REF].row_count;
	for (uint32_t place = 0; place < count && place < MAX_COMPONENTS; place++)
		if (has_name(&image->manifest, ECMA_ASSEMBLY_REF, place + 1, name))
			return find_listed(search, place);
	return assembly_set_find(search->others, name, any_build);
}

static const struct ecma *find_assembly(struct r2r_assemblies *assemblies, uint32_t number)
{
	struct search *search = CONTAINER_OF(assemblies, struct search, assemblies);
	const struct r2r *image = search->image;
	if (number == R2R_CORE_LIBRARY || (number == R2R_OWN_ASSEMBLY && image->composite))
		return find_named(search, CORE_LIBRARY_NAME);
	if (number == R2R_OWN_ASSEMBLY)
		return &image->own;
	if (number >= image->first_listed)
		return find_listed(search, number - image->first_listed);
	if (number > image->own.layout[ECMA_ASSEMBLY_REF].row_count)
		return &image->manifest;
	scoped_buffer struct buffer name = { 0 };
	if (!ecma_append_cell(&image->own, ECMA_ASSEMBLY_REF, number, ECMA_ASSEMBLY_REF_NAME,
			      &name))
		return NULL;
	return find_named(search, buffer_text(&name));
}

static bool name_owner(struct search *search, uint32_t owner, struct method_name *name)
{
	struct r2r *image = search->image;
	if (owner & OWNER_INSTANCE) {
		uint8_t storage[MAX_SIGNATURE_SIZE];
		struct cursor signature =
			file_part_read_some(section_part(image, SECTION_INSTANCES),
					    owner & ~OWNER_INSTANCE, storage, sizeof(storage));
		return r2r_name_instance(signature, &search->assemblies, name);
	}
	const struct ecma *ecma =
		image->composite ? find_listed(search, owner >> OWNER_ROW_BITS) : &image->own;
	return ecma && r2r_name_definition(ecma, owner & ((1u << OWNER_ROW_BITS) - 1), name);
}

struct function {
	uint32_t start, end;
};

static struct function read_function(const struct r2r *image, uint32_t index)
{
	uint8_t storage[8];
	struct cursor c = file_part_read(image->functions, (uint64_t)index * R2R_FUNCTION_SIZE,
					 storage, sizeof(storage));
	uint32_t start = cursor_le32(&c);
	return (struct function){ start, r2r_function_end(&image->pe, start, cursor_le32(&c)) };
}

static bool find_function(const struct r2r *image, uint32_t rva, uint32_t *index)
{
	for (uint32_t low = 0, high = image->function_count; low < high;) {
		*index = low + (high - low) / 2;
		struct function function = read_function(image, *index);
		if (rva < function.start)
			high = *index;
		else if (rva >= function.end)
			low = *index + 1;
		else
			return true;
	}
	return false;
}

// Whether the function is a handler of the method to which the one before it belongs.
static bool continues_method(const struct r2r *image, uint32_t index)
{
	return image->complete && index &&
	       index < min_u64(image->function_count, image->first_cold) &&
	       image->owners[index] == OWNER_NONE &&
	       read_function(image, index).start - read_function(image, index - 1).end <
		       R2R_CODE_ALIGNMENT;
}

static uint32_t owner_of_cold(const struct r2r *image, uint32_t index)
{
	uint32_t owner = OWNER_NONE, cold, hot;
	for (uint32_t low = 0, high = section_part(image, SECTION_HOT_AND_COLD).size / 8;
	     low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (!read_cold_pair(image, middle, &cold, &hot) || cold > index) {
			high = middle;
		} else {
			low = middle + 1;
			owner = hot < image->function_count ? image->owners[hot] : OWNER_NONE;
		}
	}
	return owner;
}

bool r2r_find(struct r2r *image, uint32_t rva, struct assembly_set *others,
	      struct pe_directory *code, struct method_name *name)
{
	uint32_t index;
	if (!find_function(image, rva, &index))
		return false;
	uint32_t first = index, last = index;
	while (index - first < MAX_HANDLERS && continues_method(image, first))
		first--;
	while (last - index < MAX_HANDLERS && continues_method(image, last + 1))
		last++;
	uint32_t start = read_function(image, first).start, end = read_function(image, last).end;
	*code = (struct pe_directory){ start, end - start };

	uint32_t owner = image->owners[first];
	if (owner == OWNER_NONE && index >= image->first_cold)
		owner = owner_of_cold(image, index);
	struct search search = { { find_assembly }, image, others };
	return owner != OWNER_NONE && start <= rva && rva < end && name_owner(&search, owner, name);
}
