#include "collector/unwind/vetting.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "arch_unwind.h"
#include "collector/base/memory.h"

#define MAX_REGISTER 128
#define MAX_REMEMBERED_STATES 32
#define MAX_PROGRAM_SIZE (256 * KIB)

// The only encodings that linkers use.
#define POINTER_ENCODING (DW_EH_PE_pcrel | DW_EH_PE_sdata4)
static const uint8_t index_signature[] = { 1, POINTER_ENCODING, DW_EH_PE_udata4,
					   DW_EH_PE_datarel | DW_EH_PE_sdata4 };
#define INDEX_HEAD_SIZE 12

// From the start of the frames.
struct index_entry {
	int32_t code, entry;
};

struct index_entries {
	struct index_entry *items;
	size_t count, capacity;
};

static bool read_entry(struct eh_frame frames, uint64_t offset, Dwarf_CFI_Entry *entry,
		       Dwarf_Off *next)
{
	static const unsigned char ident[EI_NIDENT] = {
		[EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB
	};
	Elf_Data data = { .d_buf = (void *)frames.bytes.data, .d_size = frames.bytes.size };
	return offset < frames.bytes.size &&
	       !dwarf_next_cfi(ident, &data, true, offset, next, entry);
}

static bool copy_index(struct eh_frame frames, struct eh_frame given, struct index_entries *out)
{
	struct cursor c = cursor_of(given.bytes.data, given.bytes.size);
	const uint8_t *head = cursor_take(&c, INDEX_HEAD_SIZE - sizeof(uint32_t));
	uint32_t count = cursor_le32(&c), shift = (uint32_t)(given.address - frames.address);
	if (c.failed || memcmp(head, index_signature, sizeof(index_signature)) != 0 ||
	    count > cursor_left(&c) / sizeof(struct index_entry))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		struct index_entry *entry = array_add(out);
		entry->code = (int32_t)(cursor_le32(&c) + shift);
		entry->entry = (int32_t)(cursor_le32(&c) + shift);
	}
	return true;
}

// Static programs often come without an index.
static void scan_frames(struct eh_frame frames, struct index_entries *out)
{
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0, next = 0; read_entry(frames, at, &entry, &next) && next > at;
	     at = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;
		struct cursor c = cursor_of(entry.fde.start, entry.fde.end - entry.fde.start);
		uint32_t code = (uint32_t)(entry.fde.start - frames.bytes.data) + cursor_le32(&c);
		*array_add(out) = (struct index_entry){ (int32_t)code, (int32_t)at };
	}
}

ORDER(compare_entries, struct index_entry, COMPARE(a->code, b->code));

void unwind_vetting_make_index(struct eh_frame frames, struct eh_frame given, struct buffer *index)
{
	struct index_entries entries = { 0 };
	if (!copy_index(frames, given, &entries)) {
		scan_frames(frames, &entries);
		array_sort(&entries, compare_entries);
	}
	// Strictly ascending, so that libdw's search and ours agree.
	size_t kept = 0;
	array_for_each(entry, &entries)
		if ((!kept || entry->code > entries.items[kept - 1].code) &&
		    (int64_t)(frames.address + (uint64_t)entry->code) >= 0)
			entries.items[kept++] = *entry;
	buffer_append(index, index_signature, sizeof(index_signature));
	buffer_le32(index, (uint32_t) - sizeof(index_signature));
	buffer_le32(index, (uint32_t)kept);
	buffer_append(index, entries.items, kept * sizeof(*entries.items));
	array_deinit(&entries);
}

static uint64_t find_entry(struct span index, int64_t code)
{
	size_t low = 0, high = (index.size - INDEX_HEAD_SIZE) / sizeof(struct index_entry);
	uint64_t found = UINT64_MAX;
	while (low < high) {
		size_t middle = (low + high) / 2;
		struct index_entry entry;
		memcpy(&entry, index.data + INDEX_HEAD_SIZE + middle * sizeof(entry),
		       sizeof(entry));
		if (entry.code <= code) {
			found = (uint64_t)entry.entry;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

// r: a register; n: a number; b: a block; a digit: that many bytes. NULL if it is not allowed.
static const char *operands_of(uint8_t opcode)
{
	static const char *const extended[] = {
		[DW_CFA_nop] = "",
		[DW_CFA_advance_loc1] = "1",
		[DW_CFA_advance_loc2] = "2",
		[DW_CFA_advance_loc4] = "4",
		[DW_CFA_offset_extended] = "rn",
		[DW_CFA_restore_extended] = "r",
		[DW_CFA_undefined] = "r",
		[DW_CFA_same_value] = "r",
		[DW_CFA_register] = "rr",
		[DW_CFA_remember_state] = "",
		[DW_CFA_restore_state] = "",
		[DW_CFA_def_cfa] = "rn",
		[DW_CFA_def_cfa_register] = "r",
		[DW_CFA_def_cfa_offset] = "n",
		[DW_CFA_def_cfa_expression] = "b",
		[DW_CFA_expression] = "rb",
		[DW_CFA_offset_extended_sf] = "rn",
		[DW_CFA_def_cfa_sf] = "rn",
		[DW_CFA_def_cfa_offset_sf] = "n",
		[DW_CFA_val_offset] = "rn",
		[DW_CFA_val_offset_sf] = "rn",
		[DW_CFA_val_expression] = "rb",
		// Only whether the return address is signed. On other machines it is no such thing.
		[DW_CFA_AARCH64_negate_ra_state] = UNWIND_ELF_MACHINE == EM_AARCH64 ? "" : NULL,
		[DW_CFA_GNU_args_size] = "n",
	};
	if (opcode >= DW_CFA_advance_loc)
		return (opcode & DW_CFA_restore) == DW_CFA_offset ? "n" : "";
	return opcode < ARRAY_SIZE(extended) ? extended[opcode] : NULL;
}

static bool is_harmless(struct cursor program)
{
	int remembered = 0;
	program.failed |= cursor_left(&program) > MAX_PROGRAM_SIZE;
	while (cursor_left(&program)) {
		uint8_t opcode = cursor_u8(&program);
		const char *operand = operands_of(opcode);
		remembered += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
		if (!operand || remembered > MAX_REMEMBERED_STATES)
			return false;
		for (; *operand; operand++) {
			uint64_t value = *operand > '9' ? cursor_varuint(&program)
							: (uint64_t)(*operand - '0');
			if (*operand == 'r' && value >= MAX_REGISTER)
				return false;
			if (*operand != 'r' && *operand != 'n')
				cursor_take(&program, value);
		}
	}
	return !program.failed;
}

static size_t encoded_size(uint8_t encoding)
{
	uint8_t format = encoding & 0x07; // Without the sign and what it is relative to.
	if (format == DW_EH_PE_udata4)
		return 4;
	return format == DW_EH_PE_udata8 || format == DW_EH_PE_absptr ? 8 : 0;
}

// The size of the addresses in the CIE's entries, or 0 if it is not of a usual kind.
static size_t address_size(const Dwarf_CIE *cie)
{
	struct cursor data = cursor_of(cie->augmentation_data, cie->augmentation_data_size);
	size_t size = 0;
	if (cie->augmentation[0] != 'z' || cie->return_address_register >= MAX_REGISTER)
		return 0;
	for (const char *letter = cie->augmentation + 1; *letter; letter++) {
		if (*letter == 'R')
			size = encoded_size(cursor_u8(&data));
		else if (*letter == 'P')
			cursor_take(&data, encoded_size(cursor_u8(&data)) ?: SIZE_MAX);
		else if (*letter == 'L')
			cursor_u8(&data);
		else if (!strchr("SBG", *letter)) // Signal frame, arm64's second key, memory tags.
			return 0;
	}
	return data.failed ? 0 : size;
}

bool unwind_vetting_allows(struct eh_frame frames, struct span index, uint64_t address)
{
	Dwarf_CFI_Entry function, common;
	Dwarf_Off next = 0;
	uint64_t offset = find_entry(index, (int64_t)(address - frames.address));
	if (!read_entry(frames, offset, &function, &next) || dwarf_cfi_cie_p(&function) ||
	    !read_entry(frames, function.fde.CIE_pointer, &common, &next) ||
	    !dwarf_cfi_cie_p(&common) || !address_size(&common.cie))
		return false;
	const Dwarf_CIE *cie = &common.cie;
	struct cursor program =
		cursor_of(function.fde.start, function.fde.end - function.fde.start);
	cursor_take(&program, 2 * address_size(cie));
	cursor_take(&program, cursor_varuint(&program));
	return is_harmless(program) &&
	       is_harmless(cursor_of(cie->initial_instructions,
				     cie->initial_instructions_end - cie->initial_instructions));
}
