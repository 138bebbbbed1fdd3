#include "collector/symbols/elf_file.h"

#include <gelf.h>
#include <inttypes.h>

#include "collector/record/text.h"

// libelf allocates for every header that a file claims to have.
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

static void read_segments(struct elf_file *elf, Elf *handle)
{
	GElf_Phdr header;
	for (int i = 0; i < MAX_PROGRAM_HEADERS && gelf_getphdr(handle, i, &header); i++) {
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

static struct file_part section_part(const struct elf_file *elf, Elf *handle, size_t index)
{
	GElf_Shdr header;
	if (!gelf_getshdr(elf_getscn(handle, index), &header) || header.sh_type == SHT_NOBITS ||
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

static void read_named_section(struct elf_file *elf, const char *name, const GElf_Shdr *header,
			       struct file_part part)
{
	static const char *const stubs[ELF_STUB_SECTIONS] = { ".plt", ".plt.sec", ".plt.got" };
	static const char *const relocations[ELF_RELOCATION_SECTIONS] = { ".rela.plt",
									  ".rela.dyn" };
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

static void read_sections(struct elf_file *elf, Elf *handle)
{
	size_t names_index;
	if (elf_getshdrstrndx(handle, &names_index) != 0)
		return;
	struct file_part names = section_part(elf, handle, names_index);
	scoped_buffer struct buffer name = { 0 };
	for (Elf_Scn *section = NULL; (section = elf_nextscn(handle, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header))
			return;
		struct file_part part = section_part(elf, handle, elf_ndxscn(section));
		name.size = 0;
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			*(header.sh_type == SHT_SYMTAB ? &elf->symbols : &elf->dynamic_symbols) =
				(struct elf_symbol_table){ part, section_part(elf, handle,
									      header.sh_link) };
		else if (header.sh_type == SHT_NOTE)
			read_notes(elf, part);
		else if (file_part_append_string(names, header.sh_name, &name))
			read_named_section(elf, buffer_text(&name), &header, part);
	}
}

static bool has_modest_headers(struct file_part file)
{
	Elf64_Ehdr header;
	return !file_part_read(file, 0, &header, sizeof(header)).failed &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
	       header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB &&
	       le16toh(header.e_phnum) <= MAX_PROGRAM_HEADERS &&
	       le16toh(header.e_shnum) <= MAX_SECTIONS && (header.e_shnum || !header.e_shoff);
}

bool elf_file_open(struct elf_file *elf, struct file_part file)
{
	*elf = (struct elf_file){ .file = file };
	if (!has_modest_headers(file) || elf_version(EV_CURRENT) == EV_NONE)
		return false;
	Elf *handle = elf_begin(*file.fd, ELF_C_READ, NULL);
	if (!handle)
		return false;
	read_segments(elf, handle);
	read_sections(elf, handle);
	elf_end(handle);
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
				     struct buffer *json)
{
	buffer_puts(json, "{\"type\":\"ELF\"");
	if (*elf->build_id)
		buffer_printf(json, ",\"build_id\":\"%s\"", elf->build_id);
	if (*elf->debug_link) {
		buffer_puts(json, ",\"debug_link\":");
		text_append_json(json, span_of(elf->debug_link));
	}
	for (const struct elf_segment *s = elf->segments; s < elf->segments + elf->segment_count;
	     s++) {
		if (s->executable && file_offset < s->file_offset + s->size) {
			buffer_printf(json,
				      ",\"p_vaddr\":\"0x%" PRIx64 "\",\"p_offset\":\"0x%" PRIx64
				      "\"",
				      s->address, s->file_offset);
			break;
		}
	}
	buffer_u8(json, '}');
}
