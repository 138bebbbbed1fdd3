#include "collector/unwind/image.h"

#include <dwarf.h>

#include "arch_unwind.h"
#include "collector/base/memory.h"
#include "collector/symbols/elf/elf_file.h"

#define MAX_HEADERS 1024
#define SECTION_NAMES "\0.eh_frame\0.eh_frame_hdr"

enum section {
	SECTION_NULL,
	SECTION_STRINGS,
	SECTION_FRAMES,
	SECTION_INDEX,
	SECTION_COUNT,
};

struct image_head {
	Elf64_Ehdr file;
	Elf64_Shdr sections[SECTION_COUNT];
	char names[sizeof(SECTION_NAMES)];
};

// Returns .eh_frame_hdr, which may be empty.
static struct loaded_part read_segments(struct unwind_image *image, struct file_part file,
					const Elf64_Ehdr *header)
{
	struct loaded_part index = { 0 };
	Elf64_Phdr segment;
	for (size_t i = 0; i < min_u64(header->e_phnum, MAX_HEADERS); i++) {
		if (!file_part_read_nth(file, header->e_phoff, i, &segment, sizeof(segment)))
			break;
		struct loaded_part part = {
			file_part_slice(file, segment.p_offset, segment.p_filesz), segment.p_vaddr
		};
		if (segment.p_type == PT_GNU_EH_FRAME)
			index = part;
		else if (segment.p_type == PT_LOAD && image->segment_count < UNWIND_MAX_SEGMENTS)
			image->segments[image->segment_count++] = part;
	}
	return index;
}

static struct loaded_part frames_by_section(struct file_part file, const Elf64_Ehdr *header)
{
	static const char wanted[] = ".eh_frame";
	Elf64_Shdr names, section;
	if (!file_part_read_nth(file, header->e_shoff, header->e_shstrndx, &names, sizeof(names)))
		return (struct loaded_part){ 0 };
	for (size_t i = 0; i < min_u64(header->e_shnum, MAX_HEADERS); i++) {
		if (!file_part_read_nth(file, header->e_shoff, i, &section, sizeof(section)))
			break;
		char name[sizeof(wanted)];
		if ((section.sh_flags & SHF_ALLOC) && section.sh_type != SHT_NOBITS &&
		    file_part_read_nth(file, names.sh_offset + section.sh_name, 0, name,
				       sizeof(name)) &&
		    !memcmp(name, wanted, sizeof(name)))
			return (struct loaded_part){ file_part_slice(file, section.sh_offset,
								     section.sh_size),
						     section.sh_addr };
	}
	return (struct loaded_part){ 0 };
}

// Without section headers the end is not known, so we take the rest of the segment.
static struct loaded_part frames_by_index(const struct unwind_image *image,
					  struct loaded_part index)
{
	uint8_t storage[8];
	struct cursor head = file_part_read(index.bytes, 0, storage, sizeof(storage));
	uint8_t version = cursor_u8(&head), encoding = cursor_u8(&head);
	cursor_take(&head, 2);
	uint64_t address = index.address + head.offset;
	address += (uint64_t)(int32_t)cursor_le32(&head);
	if (head.failed || version != 1 || encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
		return (struct loaded_part){ 0 };
	for (size_t i = 0; i < image->segment_count; i++) {
		struct file_part bytes = image->segments[i].bytes;
		uint64_t skip = address - image->segments[i].address;
		if (skip < bytes.size)
			return (struct loaded_part){
				file_part_slice(bytes, skip, bytes.size - skip), address
			};
	}
	return (struct loaded_part){ 0 };
}

static struct image_head empty_head(const Elf64_Ehdr *original)
{
	struct image_head head = {
		.file = { .e_type = ET_DYN,
			  .e_machine = UNWIND_ELF_MACHINE,
			  .e_version = EV_CURRENT,
			  .e_shoff = offsetof(struct image_head, sections),
			  .e_ehsize = sizeof(Elf64_Ehdr),
			  .e_shentsize = sizeof(Elf64_Shdr),
			  .e_shnum = SECTION_COUNT,
			  .e_shstrndx = SECTION_STRINGS },
		.sections[SECTION_STRINGS] = { .sh_type = SHT_STRTAB,
					       .sh_offset = offsetof(struct image_head, names),
					       .sh_size = sizeof(SECTION_NAMES) },
		.names = SECTION_NAMES,
	};
	memcpy(head.file.e_ident, original->e_ident, EI_OSABI);
	return head;
}

static Elf64_Shdr section_of(size_t name, uint64_t address, size_t offset, size_t size)
{
	return (Elf64_Shdr){ .sh_name = name,
			     .sh_type = SHT_PROGBITS,
			     .sh_addr = address,
			     .sh_offset = offset,
			     .sh_size = size };
}

// The image is its head, the frames, and then the index.
static bool assemble(struct unwind_image *image, struct image_head head, struct loaded_part frames,
		     struct loaded_part given)
{
	scoped_buffer struct buffer given_bytes = { 0 }, index = { 0 };
	size_t size = frames.bytes.size, index_offset = sizeof(head) + (size + 7) / 8 * 8;
	scoped_free uint8_t *data = must(calloc(1, index_offset));
	if (file_part_read(frames.bytes, 0, data + sizeof(head), size).failed)
		return false;
	if (file_part_load(given.bytes, size, &given_bytes).failed)
		given_bytes.size = 0;
	image->frames = (struct eh_frame){ { data + sizeof(head), size }, frames.address };
	unwind_vetting_make_index(image->frames,
				  (struct eh_frame){ buffer_span(&given_bytes), given.address },
				  &index);
	must_be_whole(&index);

	head.sections[SECTION_FRAMES] = section_of(1, frames.address, sizeof(head), size);
	head.sections[SECTION_INDEX] =
		section_of(1 + sizeof(".eh_frame"), frames.address, index_offset, index.size);
	image->size = index_offset + index.size;
	image->data = must(realloc(take_ptr(&data), image->size));
	memcpy(image->data, &head, sizeof(head));
	image->frames.bytes.data = image->data + sizeof(head);
	image->index = (struct span){ memcpy(image->data + index_offset, index.data, index.size),
				      index.size };
	return true;
}

bool unwind_image_load(struct unwind_image *image, int fd)
{
	*image = (struct unwind_image){ 0 };
	struct file_part file = file_part_of(&fd);
	Elf64_Ehdr header;
	if (!elf_read_header(file, &header) || header.e_machine != UNWIND_ELF_MACHINE)
		return false;
	struct loaded_part index = read_segments(image, file, &header);
	struct loaded_part frames = frames_by_section(file, &header);
	if (!frames.bytes.size)
		frames = frames_by_index(image, index);
	return frames.bytes.size && frames.bytes.size <= UNWIND_MAX_TABLE_SIZE &&
	       frames.address <= INT64_MAX / 2 &&
	       assemble(image, empty_head(&header), frames, index);
}

bool unwind_image_address(const struct unwind_image *image, uint64_t offset, uint64_t *address)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const struct loaded_part *segment = &image->segments[i];
		if (offset - segment->bytes.offset < segment->bytes.size) {
			*address = offset - segment->bytes.offset + segment->address;
			return true;
		}
	}
	return false;
}
