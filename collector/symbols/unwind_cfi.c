#include "collector/symbols/unwind_cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <sys/stat.h>

#include "collector/record/memory.h"
#include "collector/symbols/unwind_expression.h"

#define MAX_TABLE_SIZE (64 * MIB)
#define MAX_SEGMENTS 16
#define MAX_HEADERS 4096
#define LIBDW_BYTES_PER_FUNCTION 96

struct segment {
	uint64_t offset, size, address;
};

struct unwind_cfi {
	Elf *elf;
	Dwarf_CFI *table;
	struct segment segments[MAX_SEGMENTS];
	size_t segment_count;
	size_t memory;
};

static void find_segments(struct unwind_cfi *cfi)
{
	GElf_Phdr header;
	for (int i = 0; i < MAX_HEADERS && gelf_getphdr(cfi->elf, i, &header); i++) {
		if (header.p_type == PT_LOAD && (header.p_flags & PF_X) &&
		    cfi->segment_count < MAX_SEGMENTS)
			cfi->segments[cfi->segment_count++] =
				(struct segment){ header.p_offset, header.p_filesz,
						  header.p_vaddr };
	}
}

// How much libdw is going to read: the tables and the section names, or without those, everything.
static uint64_t bytes_needed(Elf *elf, uint64_t file_size)
{
	size_t names = 0;
	GElf_Shdr header;
	if (elf_getshdrstrndx(elf, &names) || !gelf_getshdr(elf_getscn(elf, names), &header))
		return file_size;
	if (header.sh_size > MIB || (header.sh_flags & SHF_COMPRESSED))
		return UINT64_MAX;
	uint64_t size = 0;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header))
			continue;
		const char *name = elf_strptr(elf, names, header.sh_name);
		if (name && (!strcmp(name, ".eh_frame") || !strcmp(name, ".eh_frame_hdr")))
			size += min_u64(header.sh_size, file_size);
	}
	return size ?: file_size;
}

// libelf allocates for every section as soon as it is given a file.
static bool has_sane_header(int fd)
{
	Elf64_Ehdr header;
	return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	       !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_machine == UNWIND_ELF_MACHINE &&
	       header.e_phnum < MAX_HEADERS && header.e_shnum < MAX_HEADERS &&
	       (header.e_shnum || !header.e_shoff);
}

struct unwind_cfi *unwind_cfi_create(int fd)
{
	struct stat status;
	if (fstat(fd, &status) || !has_sane_header(fd) || elf_version(EV_CURRENT) == EV_NONE)
		return NULL;
	struct unwind_cfi *cfi = must_new(struct unwind_cfi);
	cfi->elf = elf_begin(fd, ELF_C_READ, NULL);
	if (cfi->elf) {
		find_segments(cfi);
		cfi->memory = bytes_needed(cfi->elf, (uint64_t)status.st_size);
		if (cfi->memory <= MAX_TABLE_SIZE)
			cfi->table = dwarf_getcfi_elf(cfi->elf);
		elf_cntl(cfi->elf, ELF_C_FDDONE);
	}
	if (!cfi->table) {
		unwind_cfi_destroy(cfi);
		return NULL;
	}
	return cfi;
}

void unwind_cfi_destroy(struct unwind_cfi *cfi)
{
	if (!cfi)
		return;
	dwarf_cfi_end(cfi->table);
	elf_end(cfi->elf);
	free(cfi);
}

size_t unwind_cfi_memory(const struct unwind_cfi *cfi)
{
	return cfi ? cfi->memory : 0;
}

// To be freed with free().
static Dwarf_Frame *find_frame(struct unwind_cfi *cfi, uint64_t offset)
{
	for (size_t i = 0; i < cfi->segment_count; i++) {
		const struct segment *segment = &cfi->segments[i];
		if (offset - segment->offset >= segment->size)
			continue;
		uint64_t address = offset - segment->offset + segment->address;
		Dwarf_Frame *frame = NULL;
		return dwarf_cfi_addrframe(cfi->table, address, &frame) ? NULL : frame;
	}
	return NULL;
}

// Where the caller's value of a register is.
struct location {
	Dwarf_Op storage[3];
	Dwarf_Op *operations; // With a count of 0: NULL if unchanged, else undefined.
	size_t count;
};

static bool locate(Dwarf_Frame *frame, int number, struct location *location)
{
	return !dwarf_frame_register(frame, number, location->storage, &location->operations,
				     &location->count);
}

static bool compact_cfa(Dwarf_Frame *frame, struct unwind_rule *rule)
{
	Dwarf_Op *operations = NULL;
	size_t count = 0;
	if (dwarf_frame_cfa(frame, &operations, &count) || count != 1 ||
	    operations[0].atom != DW_OP_bregx || operations[0].number >= REGISTER_COUNT)
		return false;
	rule->cfa_register = operations[0].number;
	rule->cfa_offset = (int32_t)operations[0].number2;
	return rule->cfa_offset == (int64_t)operations[0].number2;
}

static bool compact_register(Dwarf_Frame *frame, int number, int16_t *saved)
{
	struct location location;
	if (!locate(frame, number, &location))
		return false;
	if (!location.count)
		return true;
	if (location.count != 2 || location.operations[0].atom != DW_OP_call_frame_cfa ||
	    location.operations[1].atom != DW_OP_plus_uconst)
		return false;
	*saved = (int16_t)location.operations[1].number;
	return *saved == (int64_t)location.operations[1].number;
}

static enum rule_kind compact(Dwarf_Frame *frame, struct unwind_rule *rule)
{
	static const uint8_t preserved[] = PRESERVED_REGISTERS;
	bool signal_frame = false;
	struct location location;
	if (dwarf_frame_info(frame, NULL, NULL, &signal_frame) != REGISTER_PC ||
	    !locate(frame, REGISTER_PC, &location))
		return RULE_UNKNOWN;
	if (!location.count)
		return location.operations ? RULE_OUTERMOST : RULE_UNKNOWN;
	if (signal_frame || !compact_cfa(frame, rule))
		return RULE_GENERAL;
	for (size_t i = 0; i < PRESERVED_COUNT; i++)
		if (!compact_register(frame, preserved[i], &rule->saved[i]))
			return RULE_GENERAL;
	return RULE_OFFSETS;
}

bool unwind_cfi_find(struct unwind_cfi *cfi, uint64_t offset, struct unwind_rule *rule)
{
	scoped_free Dwarf_Frame *frame = find_frame(cfi, offset);
	if (!frame)
		return false;
	cfi->memory += LIBDW_BYTES_PER_FUNCTION;
	*rule = (struct unwind_rule){ 0 };
	rule->kind = compact(frame, rule);
	return rule->kind != RULE_UNKNOWN;
}

bool unwind_cfi_step(struct unwind_cfi *cfi, uint64_t offset, const struct stack_memory *memory,
		     struct registers *registers, bool *signal_frame)
{
	scoped_free Dwarf_Frame *frame = find_frame(cfi, offset);
	struct expression_context context = { .registers = registers, .memory = memory };
	Dwarf_Op *operations = NULL;
	size_t count = 0;
	if (!frame || dwarf_frame_info(frame, NULL, NULL, signal_frame) != REGISTER_PC ||
	    dwarf_frame_cfa(frame, &operations, &count) ||
	    !unwind_expression_value(&context, operations, count, &context.cfa))
		return false;

	struct registers caller = *registers;
	caller.value[REGISTER_SP] = context.cfa;
	for (int number = 0; number < REGISTER_COUNT; number++) {
		struct location location;
		bool restored = locate(frame, number, &location) && location.count &&
				unwind_expression_load(&context, location.operations,
						       location.count, &caller.value[number]);
		if (!restored && number == REGISTER_PC)
			return false;
	}
	*registers = caller;
	return true;
}
