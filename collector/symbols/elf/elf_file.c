#include "collector/symbols/elf/elf_file.h"

#include <inttypes.h>

#include "collector/base/json.h"

#define MAX_SECTIONS 4096
#define MAX_PROGRAM_HEADERS 256

static size_t padded(size_t size)
{
	return (size + 3) & ~(size_t)3;
}

void elf_read_build_id(struct cursor notes, char hex[2 * ELF_MAX_BUILD_ID + 1])
{
	while (cursor_left(&notes)) {
		uint32_t name_size = cursor_le32(&notes);
		uint32_t size = cursor_le32(&notes);
		uint32_t type = cursor_le32(&notes);
		const uint8_t *name = cursor_take(&notes, padded(name_size));
		const uint8_t *id = cursor_take(&notes, padded(size));
		if (notes.failed || type != NT_GNU_BUILD_ID || size > ELF_MAX_BUILD_ID ||
		    name_size != sizeof(ELF_NOTE_GNU) || memcmp(name, ELF_NOTE_GNU, name_size) != 0)
			continue;
		for (size_t i = 0; i < size; i++)
			snprintf(hex + 2 * i, 3, "%02x", id[i]);
		return;
	}
}

static void read_notes(struct elf_file *elf, struct file_part notes)
{
	uint8_t storage[1024];
	if (!*elf->build_id)
		elf_read_build_id(file_part_read_some(notes, 0, storage, sizeof(storage)),
				  elf->build_id);
}

static void read_segments(struct elf_file *elf, const Elf64_Ehdr *head)
{
	Elf64_Phdr header;
	for (size_t i = 0; i < head->e_phnum; i++) {
		if (!file_part_read_nth(elf->file, head->e_phoff, i, &header, sizeof(header)))
			break;
		if (header.p_type == PT_GNU_EH_FRAME) {
			elf->frame_index =
				file_part_slice(elf->file, header.p_offset, header.p_filesz);
			elf->frame_index_address = header.p_vaddr;
		}
		if (header.p_type == PT_NOTE)
			read_notes(elf,
				   file_part_slice(elf->file, header.p_offset, header.p_filesz));
		else if (header.p_type == PT_LOAD && elf->segment_count < ELF_MAX_SEGMENTS)
			elf->segments[elf->segment_count++] = (struct elf_segment){
				.address = header.p_vaddr,
				.file_offset = header.p_offset,
				.size = header.p_filesz,
				.executable = header.p_flags & PF_X,
				.writable = header.p_flags & PF_W,
			};
	}
}

static bool read_section(const struct elf_file *elf, const Elf64_Ehdr *head, size_t index,
			 Elf64_Shdr *header)
{
	return index < head->e_shnum &&
	       file_part_read_nth(elf->file, head->e_shoff, index, header, sizeof(*header));
}

static struct file_part section_part(const struct elf_file *elf, const Elf64_Ehdr *head,
				     size_t index)
{
	Elf64_Shdr header;
	if (!read_section(elf, head, index, &header) || header.sh_type == SHT_NOBITS ||
	    header.sh_flags & SHF_COMPRESSED)
		return (struct file_part){ 0 };
	return file_part_slice(elf->file, header.sh_offset, header.sh_size);
}

static void read_debug_link(struct elf_file *elf, struct file_part section)
{
	uint8_t storage[sizeof(elf->debug_link)];
	struct cursor c = file_part_read_some(section, 0, storage, sizeof(storage));
	size_t length = c.failed ? 0 : strnlen((const char *)storage, c.size);
	cursor_take(&c, padded(length + 1));
	elf->debug_link_crc = cursor_le32(&c);
	if (!c.failed && !memchr(storage, '/', length))
		memcpy(elf->debug_link, storage, length + 1);
}

static void read_named_section(struct elf_file *elf, const char *name, const Elf64_Shdr *header,
			       struct file_part part)
{
	static const char *const stubs[ELF_STUB_SECTIONS] = { ".plt", ".plt.sec", ".plt.got",
							      ".iplt" };
	static const char *const relocations[] = { ".rela.plt", ".rela.dyn" };
	for (size_t i = 0; i < ARRAY_SIZE(stubs); i++)
		if (strcmp(name, stubs[i]) == 0)
			elf->stubs[i] =
				(struct elf_stubs){ part, header->sh_addr, header->sh_entsize };
	for (size_t i = 0; i < ARRAY_SIZE(relocations); i++)
		if (strcmp(name, relocations[i]) == 0)
			elf->relocations[i] = part;
	if (strcmp(name, ".gnu_debuglink") == 0)
		read_debug_link(elf, part);
}

static void read_sections(struct elf_file *elf, const Elf64_Ehdr *head)
{
	struct file_part names = section_part(elf, head, head->e_shstrndx);
	scoped_buffer struct buffer name = { 0 };
	Elf64_Shdr header;
	for (size_t i = 1; read_section(elf, head, i, &header); i++) {
		struct file_part part = section_part(elf, head, i);
		name.size = 0;
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			*(header.sh_type == SHT_SYMTAB ? &elf->symbols : &elf->dynamic_symbols) =
				(struct elf_symbol_table){ part, section_part(elf, head,
									      header.sh_link) };
		else if (header.sh_type == SHT_NOTE)
			read_notes(elf, part);
		else if (file_part_append_string(names, header.sh_name, &name))
			read_named_section(elf, buffer_text(&name), &header, part);
	}
}

// Not by libelf, which would read the descriptor itself: see target_file.h.
bool elf_read_header(struct file_part file, Elf64_Ehdr *head)
{
	return !file_part_read(file, 0, head, sizeof(*head)).failed &&
	       memcmp(head->e_ident, ELFMAG, SELFMAG) == 0 &&
	       head->e_ident[EI_CLASS] == ELFCLASS64 && head->e_ident[EI_DATA] == ELFDATA2LSB;
}

bool elf_file_open(struct elf_file *elf, struct file_part file)
{
	*elf = (struct elf_file){ .file = file };
	Elf64_Ehdr head;
	if (!elf_read_header(file, &head) || head.e_phnum > MAX_PROGRAM_HEADERS ||
	    head.e_shnum > MAX_SECTIONS || (!head.e_shnum && head.e_shoff))
		return false;
	read_segments(elf, &head);
	read_sections(elf, &head);
	return true;
}

bool elf_file_address_of(const struct elf_file *elf, uint64_t file_offset, uint64_t *address)
{
	for (const struct elf_segment *s = elf->segments; s < elf->segments + elf->segment_count;
	     s++) {
		if (file_offset >= s->file_offset && file_offset - s->file_offset < s->size) {
			*address = s->address + (file_offset - s->file_offset);
			return true;
		}
	}
	return false;
}

void elf_file_append_symbol_metadata(const struct elf_file *elf, uint64_t file_offset,
				     struct buffer *out)
{
	struct json *json = &(struct json){ .out = out, .style = JSON_TIGHT };
	json_open(json, NULL, '{');
	json_put_text(json, "type", "ELF");
	if (*elf->build_id)
		json_put_text(json, "build_id", elf->build_id);
	if (*elf->debug_link)
		json_put_text(json, "debug_link", elf->debug_link);
	for (const struct elf_segment *s = elf->segments; s < elf->segments + elf->segment_count;
	     s++) {
		if (s->executable && file_offset < s->file_offset + s->size) {
			json_put_text(json, "p_vaddr", text_format("0x%" PRIx64, s->address).text);
			json_put_text(json, "p_offset",
				      text_format("0x%" PRIx64, s->file_offset).text);
			break;
		}
	}
	json_close(json, "}");
}
