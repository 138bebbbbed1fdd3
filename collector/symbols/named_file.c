#include "collector/symbols/named_file.h"

#include <fcntl.h>
#include <zlib.h>

#include "collector/symbols/elf/elf_frames.h"
#include "collector/symbols/elf/elf_stubs.h"
#include "collector/symbols/managed/r2r.h"

#define MAX_IMAGES 1024
#define DEBUG_DIRECTORY "/usr/lib/debug"
#define MAX_CHECKSUMMED_SIZE (64 * MIB)

struct named_file {
	int fd; // That of the current use.
	struct file_part whole;

	struct elf_file *elf; // NULL if it is none.
	bool symbols_read;
	int debug_fd;
	struct elf_symbols symbols;

	bool bundle_read;
	struct bundle bundle;
	struct map images; // struct image, by where they start in the file.
	size_t image_memory;
};

struct image {
	struct pe pe;
	bool indexed;
	struct r2r *r2r; // NULL if it has no native code.
};

void function_name_deinit(struct function_name *function)
{
	buffer_deinit(&function->name);
	buffer_deinit(&function->assembly);
}

struct named_file *named_file_create(const struct file_use *use)
{
	struct named_file *file = must_make(struct named_file, .fd = use->fd, .debug_fd = -1);
	file->whole = file_part_of(&file->fd);
	scoped_free struct elf_file *elf = must_new(struct elf_file);
	if (elf_file_open(elf, file->whole))
		file->elf = take_ptr(&elf);
	return file;
}

void named_file_destroy(struct named_file *file)
{
	if (!file)
		return;
	map_for_each(slot, &file->images)
		r2r_close(((struct image *)slot->value)->r2r);
	map_deinit_freeing(&file->images);
	bundle_deinit(&file->bundle);
	array_deinit(&file->symbols.functions);
	close_fd(&file->debug_fd);
	free_all(file->elf, file);
}

size_t named_file_memory(const struct named_file *file)
{
	// A descriptor is scarce too; this bounds their number along with the memory.
	size_t descriptor_cost = file->debug_fd >= 0 ? 128 * KIB : 0;
	return sizeof(*file) + sizeof(*file->elf) + descriptor_cost + file->image_memory +
	       file->symbols.functions.count * sizeof(struct elf_function) +
	       file->bundle.entries.count * 2 * sizeof(struct bundle_entry);
}

static bool has_checksum(struct file_part file, uint32_t wanted)
{
	if (file.size > MAX_CHECKSUMMED_SIZE)
		return false;
	uint8_t storage[32 * KIB];
	uLong crc = 0;
	for (uint64_t at = 0; at < file.size; at += sizeof(storage)) {
		struct cursor c = file_part_read_some(file, at, storage, sizeof(storage));
		crc = crc32(crc, storage, (uInt)c.size);
	}
	return crc == wanted;
}

// Takes the descriptor, and keeps it if it is the debug file of this very build.
static bool try_debug_file(struct named_file *file, int fd)
{
	const struct elf_file *elf = file->elf;
	struct elf_file debug;
	file->debug_fd = fd;
	bool matches = elf_file_open(&debug, file_part_of(&file->debug_fd)) &&
		       debug.symbols.entries.size &&
		       (*elf->build_id ? strcmp(elf->build_id, debug.build_id) == 0
				       : has_checksum(debug.file, elf->debug_link_crc));
	if (matches)
		elf_symbols_init(&file->symbols, elf, debug.symbols);
	else
		close_fd(&file->debug_fd);
	return matches;
}

// Looks where gdb would for the file into which the symbols were split off.
static bool read_debug_symbols(struct named_file *file, const struct file_use *use)
{
	static const struct {
		const char *above, *below;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" } };
	const char *id = file->elf->build_id, *link = file->elf->debug_link;
	if (*id) {
		scoped_free char *path =
			must_format(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id, id + 2);
		// Images rarely carry debug files, but the host may have those of the same build.
		if (try_debug_file(file, use->open(use, path)) ||
		    try_debug_file(file, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)))
			return true;
	}
	const char *slash = strrchr(use->path, '/');
	for (size_t i = 0; *link && slash && i < ARRAY_SIZE(places); i++) {
		scoped_free char *path =
			must_format("%s%.*s%s/%s", places[i].above, (int)(slash - use->path),
				    use->path, places[i].below, link);
		if (try_debug_file(file, use->open(use, path)))
			return true;
	}
	return false;
}

static void read_symbols(struct named_file *file, const struct file_use *use)
{
	const struct elf_file *elf = file->elf;
	if (elf->symbols.entries.size)
		elf_symbols_init(&file->symbols, elf, elf->symbols);
	else if (!read_debug_symbols(file, use))
		elf_symbols_init(&file->symbols, elf, elf->dynamic_symbols);
	file->symbols_read = true;
}

static bool find_native(struct named_file *file, const struct file_use *use, uint64_t offset,
			uint64_t address, struct function_name *function)
{
	if (!file->symbols_read)
		read_symbols(file, use);
	if (!elf_symbols_find(&file->symbols, address, &function->code, &function->name) &&
	    !elf_stubs_find(file->elf, &file->symbols, address, &function->code, &function->name))
		return false;
	function->code.start += offset - address;
	return true;
}

static struct file_part bundled_file_at(struct named_file *file, uint64_t offset)
{
	const struct elf_file *elf = file->elf;
	for (unsigned i = 0; !file->bundle_read && i < elf->segment_count; i++)
		if (elf->segments[i].writable && !file->bundle.entries.count)
			bundle_read(&file->bundle, file->whole,
				    file_part_slice(file->whole, elf->segments[i].file_offset,
						    elf->segments[i].size));
	file->bundle_read = true;
	const struct bundle_entry *entry = bundle_entry_at(&file->bundle, offset);
	return entry ? file_part_slice(file->whole, entry->offset, entry->size)
		     : (struct file_part){ 0 };
}

static struct image *image_at(struct named_file *file, uint64_t offset)
{
	struct file_part part = file->elf ? bundled_file_at(file, offset) : file->whole;
	struct image *image = part.size ? map_get(&file->images, part.offset) : NULL;
	struct pe pe;
	if (image || file->images.count == MAX_IMAGES || !pe_open(&pe, part))
		return image;
	image = must_new(struct image);
	image->pe = pe;
	must_put(&file->images, part.offset, image);
	file->image_memory += sizeof(*image);
	return image;
}

static void index_image(struct named_file *file, struct image *image)
{
	image->indexed = true;
	if (file->image_memory < NAMED_FILE_MAX_INDEX)
		image->r2r = r2r_open(&image->pe);
	if (image->r2r)
		file->image_memory += r2r_memory(image->r2r);
}

static bool find_managed(struct named_file *file, const struct file_use *use, uint64_t offset,
			 struct function_name *function)
{
	struct image *image = image_at(file, offset);
	uint32_t rva;
	if (!image || !pe_rva_of(&image->pe, offset - image->pe.file.offset, &rva))
		return false;
	if (!image->indexed)
		index_image(file, image);
	scoped(assembly_set_deinit) struct assembly_set others = { &file->bundle, file->whole,
								   .use = use };
	scoped(method_name_deinit) struct method_name method = { 0 };
	struct pe_directory code;
	if (!image->r2r || !r2r_find(image->r2r, rva, &others, &code, &method))
		return false;
	// As in the runtime's events, two spaces part the return type from the parameters.
	const char *parameters = strstr(buffer_text(&method.signature), "  (");
	buffer_printf(&function->name, "%s.%s%s", buffer_text(&method.type),
		      buffer_text(&method.method), parameters ? parameters + 2 : "");
	buffer_puts(&function->assembly, buffer_text(&method.assembly));
	function->code = (struct extent){ offset - (rva - code.rva), code.size };
	function->managed = true;
	if (pe_pdb_id(&image->pe, function->pdb_id))
		function->token = r2r_token(image->r2r, &method);
	return true;
}

bool named_file_find(struct named_file *file, const struct file_use *use, uint64_t offset,
		     struct function_name *function)
{
	file->fd = use->fd;
	uint64_t address;
	if (file->elf && elf_file_address_of(file->elf, offset, &address))
		return find_native(file, use, offset, address, function);
	return find_managed(file, use, offset, function);
}

bool named_file_find_extent(struct named_file *file, const struct file_use *use, uint64_t offset,
			    struct extent *code)
{
	file->fd = use->fd;
	uint64_t address;
	if (!file->elf || !elf_file_address_of(file->elf, offset, &address) ||
	    !elf_frames_find(file->elf, address, code) || address - code->start > offset)
		return false;
	code->start += offset - address;
	return true;
}

int64_t named_file_find_trap_cell(struct named_file *file, const struct file_use *use,
				  uint64_t offset)
{
	file->fd = use->fd;
	uint64_t address;
	bool native = file->elf && elf_file_address_of(file->elf, offset, &address);
	const struct image *image = native ? NULL : image_at(file, offset);
	uint32_t rva, cell = image ? r2r_find_trap_cell(&image->pe) : 0;
	return cell && pe_rva_of(&image->pe, offset - image->pe.file.offset, &rva)
		       ? (int64_t)cell - rva
		       : 0;
}

const char *named_file_describe(struct named_file *file, const struct file_use *use,
				struct extent mapped, struct buffer *json)
{
	file->fd = use->fd;
	// The first and last pages of a mapping may hold the ends of other things.
	uint64_t middle = mapped.start + mapped.size / 2, address;
	bool native = file->elf && elf_file_address_of(file->elf, middle, &address);
	const struct image *image = native ? NULL : image_at(file, middle);
	if (image)
		pe_append_symbol_metadata(&image->pe,
					  (int64_t)(mapped.start - image->pe.file.offset), json);
	else if (file->elf)
		elf_file_append_symbol_metadata(file->elf, mapped.start, json);
	return file->elf && !image ? file->elf->build_id : "";
}
