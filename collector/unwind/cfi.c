#include "collector/unwind/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "collector/base/memory.h"
#include "collector/unwind/expression.h"
#include "collector/unwind/image.h"

#define LIBDW_BYTES_PER_FUNCTION 96

struct unwind_cfi {
	struct unwind_image image;
	Elf *elf;
	Dwarf_CFI *table;
	size_t memory;
};

struct unwind_cfi *unwind_cfi_create(int fd)
{
	struct unwind_cfi *cfi = must_new(struct unwind_cfi);
	if (unwind_image_load(&cfi->image, fd) && elf_version(EV_CURRENT) != EV_NONE)
		cfi->elf = elf_memory((char *)cfi->image.data, cfi->image.size);
	cfi->table = cfi->elf ? dwarf_getcfi_elf(cfi->elf) : NULL;
	if (!cfi->table) {
		unwind_cfi_destroy(cfi);
		return NULL;
	}
	cfi->memory = cfi->image.size;
	return cfi;
}

void unwind_cfi_destroy(struct unwind_cfi *cfi)
{
	if (!cfi)
		return;
	dwarf_cfi_end(cfi->table);
	elf_end(cfi->elf);
	free_all(cfi->image.data, cfi);
}

size_t unwind_cfi_memory(const struct unwind_cfi *cfi)
{
	return cfi ? cfi->memory : 0;
}

// To be freed with free().
static Dwarf_Frame *frame_at(struct unwind_cfi *cfi, uint64_t offset)
{
	uint64_t address = 0;
	Dwarf_Frame *frame = NULL;
	if (!unwind_image_address(&cfi->image, offset, &address) ||
	    !unwind_vetting_allows(cfi->image.frames, cfi->image.index, address) ||
	    dwarf_cfi_addrframe(cfi->table, address, &frame))
		return NULL;
	return frame;
}

// The code that returns from a signal ends in a system call, so a thread in that call stands just
// past its end.
static Dwarf_Frame *find_frame(struct unwind_cfi *cfi, uint64_t offset)
{
	Dwarf_Frame *frame = frame_at(cfi, offset);
	if (frame)
		return frame;
	scoped_free Dwarf_Frame *before = frame_at(cfi, offset - 1);
	bool signal_frame = false;
	if (before)
		dwarf_frame_info(before, NULL, NULL, &signal_frame);
	return signal_frame ? take_ptr(&before) : NULL;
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
	    operations[0].atom != DW_OP_bregx ||
	    operations[0].number >= min_u64(REGISTER_COUNT, 1 << CFA_REGISTER_BITS))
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
	bool signal_frame = false;
	struct location location;
	if (dwarf_frame_info(frame, NULL, NULL, &signal_frame) != REGISTER_RETURN ||
	    !locate(frame, REGISTER_RETURN, &location))
		return RULE_UNKNOWN;
	if (!location.count && (location.operations || !HAS_LINK_REGISTER))
		return location.operations ? RULE_OUTERMOST : RULE_UNKNOWN;
	if (signal_frame || !compact_cfa(frame, rule))
		return RULE_GENERAL;
	for (size_t i = 0; i < PRESERVED_COUNT; i++)
		if (!compact_register(frame, preserved_registers[i], &rule->saved[i]))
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
	if (!frame || dwarf_frame_info(frame, NULL, NULL, signal_frame) != REGISTER_RETURN ||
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
		if (!restored && number == REGISTER_RETURN)
			return false;
	}
	caller.value[REGISTER_PC] = without_signature(caller.value[REGISTER_RETURN]);
	*registers = caller;
	return true;
}
