// Compares what is inferred from real arm64 code with what its compiler says of the frame, at each
// instruction and each return address. ELF files or assemblies that are given as arguments are
// checked in full instead.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <inttypes.h>

#include "collector/symbols/elf/elf_file.h"
#include "collector/symbols/managed/pe.h"
#include "collector/unwind/arch/aarch64/decode.h"
#include "collector/unwind/cfi.h"
#include "collector/unwind/code.h"
#include "tests/unit/arm64_files.h"

#define PE_EXCEPTION_DIRECTORY (24 + 112 + 3 * 8) // From the PE signature.

// Slots are from the CFA, and 0 while the register is not saved.
struct truth {
	int32_t cfa_from_sp; // -1 if the stack pointer does not tell.
	int32_t fp_slot, lr_slot;
	bool owns_fp;
	uint32_t further; // While unwind codes are read.
};

struct tally {
	int fd;
	struct code_source code;
	size_t checked, unknown, wrong;
};

static bool agrees(const struct unwind_rule *rule, struct truth truth, bool returning)
{
	int32_t fp_slot = rule->saved[PRESERVED_FP], lr_slot = rule->saved[PRESERVED_PC];
	if (rule->kind != RULE_OFFSETS)
		return false;
	if (rule->cfa_register == REGISTER_FP)
		return truth.owns_fp && lr_slot == truth.lr_slot && fp_slot == truth.fp_slot &&
		       rule->cfa_offset == -fp_slot;
	// A register is in both places from its store until it changes, and again once it is
	// loaded.
	return (truth.cfa_from_sp < 0 || rule->cfa_offset == truth.cfa_from_sp) &&
	       (lr_slot == truth.lr_slot ||
		(!returning && (!lr_slot || !truth.lr_slot) && rule->cfa_offset >= -lr_slot)) &&
	       (fp_slot == truth.fp_slot || !fp_slot || !truth.fp_slot);
}

static void judge(struct tally *tally, uint64_t offset, bool returning, struct unwind_rule rule,
		  struct truth truth)
{
	tally->checked++;
	if (rule.kind == RULE_UNKNOWN || rule.kind == RULE_PARTIAL)
		tally->unknown++;
	else if (!agrees(&rule, truth, returning) && ++tally->wrong <= 40)
		print_error("%#" PRIx64
			    "%s: kind %d, x%d%+d, slots %d %d; not sp%+d, slots %d %d\n",
			    offset, returning ? " returning" : "", rule.kind, rule.cfa_register,
			    rule.cfa_offset, rule.saved[PRESERVED_FP], rule.saved[PRESERVED_PC],
			    truth.cfa_from_sp, truth.fp_slot, truth.lr_slot);
}

static uint32_t word_at(struct file_part part, uint64_t offset)
{
	uint32_t word = 0;
	file_part_read(part, offset, &word, sizeof(word));
	return word;
}

static void check_instruction(struct tally *tally, uint64_t offset, struct truth truth)
{
	static const struct registers registers = { .value[REGISTER_FP] = 1 };
	judge(tally, offset, false, unwind_code_rule(&tally->code, offset, false, &registers),
	      truth);
	if (a64_decode(word_at(file_part_of(&tally->fd), offset)).kind == A64_CALL)
		judge(tally, offset + 4, true,
		      unwind_code_rule(&tally->code, offset + 4, true, &registers), truth);
}

static void check_elf(struct tally *tally, const struct elf_file *elf, unsigned every)
{
	struct unwind_cfi *cfi = unwind_cfi_create(tally->fd);
	const struct elf_segment *text = elf->segments;
	while (!text->executable)
		text++;
	tally->code.start = text->file_offset;
	tally->code.end = text->file_offset + text->size;
	for (uint64_t at = tally->code.start; at < tally->code.end; at += 4 * every) {
		struct unwind_rule told;
		// Padding and traps are never run to an end.
		uint32_t word = word_at(elf->file, at);
		if (word == 0xd503201f || a64_decode(word).kind == A64_TRAP ||
		    !unwind_cfi_find(cfi, at, &told) || told.kind != RULE_OFFSETS ||
		    told.cfa_register < REGISTER_FP)
			continue;
		struct truth truth = { told.cfa_register == REGISTER_SP ? told.cfa_offset : -1,
				       told.saved[PRESERVED_FP], told.saved[PRESERVED_PC],
				       .owns_fp = told.saved[PRESERVED_FP] != 0 };
		check_instruction(tally, at, truth);
		struct unwind_rule corrected = told;
		unwind_code_correct(&tally->code, at, false, &corrected);
		if (corrected.inferred)
			judge(tally, at, false, corrected, truth);
	}
	unwind_cfi_destroy(cfi);
}

enum {
	SET_FP = 0xe1,
	ADD_FP = 0xe2,
	END = 0xe4,
	SAVE_NEXT = 0xe6,
};

// Undoes one instruction of a prologue, in the unwind format of Windows. False at the end.
static bool undo(struct cursor *codes, struct truth *truth)
{
	uint32_t code = cursor_u8(codes);
	uint32_t more = (code >= 0xc0 && code < 0xe0) || code == ADD_FP ? cursor_u8(codes) : 0;
	if (code >= 0x40 && code < 0xc0)
		truth->lr_slot = truth->cfa_from_sp + 8 + (code < 0x80 ? 8 * (int)(code & 63) : 0);
	// Pairs count from x19. Each "save next" before this code stands for a further one.
	bool pushes = (code >= 0x20 && code < 0x40) || (code >= 0xcc && code < 0xd0);
	uint32_t first = code < 0x40 ? 0 : (code & 3) << 2 | more >> 6;
	if ((pushes || (code >= 0xc8 && code < 0xcc)) && first + 2 * truth->further == A64_FP - 19)
		truth->lr_slot = truth->cfa_from_sp + 8 + 16 * (int)truth->further +
				 (pushes ? 0 : 8 * (int)(more & 63));
	truth->further = code == SAVE_NEXT ? truth->further + 1 : 0;
	truth->owns_fp |= code == SET_FP || code == ADD_FP;
	uint32_t size = 0;
	switch (code) {
	case 0x00 ... 0x1f:
		size = 16 * code;
		break;
	case 0x20 ... 0x3f:
		size = 8 * (code & 31);
		break;
	case 0x80 ... 0xbf:
		size = 8 * (code & 63) + 8;
		break;
	case 0xc0 ... 0xc7:
		size = 16 * ((code & 7) << 8 | more);
		break;
	case 0xcc ... 0xcf:
	case 0xda ... 0xdb:
		size = 8 * (more & 63) + 8;
		break;
	case 0xd4 ... 0xd5:
	case 0xde:
		size = 8 * (more & 31) + 8;
		break;
	case 0xe0:
		for (int i = 0; i < 3; i++)
			size = size << 8 | cursor_u8(codes) << 4;
		break;
	default:
		break;
	}
	truth->cfa_from_sp += (int32_t)size;
	return code != END && !codes->failed;
}

static uint32_t count_codes(struct cursor codes, uint32_t first)
{
	uint32_t count = 0;
	for (cursor_take(&codes, first); undo(&codes, &(struct truth){ 0 });)
		count++;
	return count;
}

static struct truth truth_after(struct cursor codes, uint32_t first, uint32_t skipped)
{
	struct truth truth = { 0 };
	cursor_take(&codes, first);
	while (skipped--)
		undo(&codes, &(struct truth){ 0 });
	while (undo(&codes, &truth))
		;
	if (truth.lr_slot) {
		truth.lr_slot -= truth.cfa_from_sp;
		truth.fp_slot = truth.lr_slot - 8;
	}
	return truth;
}

static void check_function(struct tally *tally, uint64_t start, struct file_part data)
{
	uint8_t storage[4096];
	struct cursor c = file_part_read_some(data, 0, storage, sizeof(storage));
	uint32_t header = cursor_le32(&c), length = header & 0x3ffff;
	uint32_t epilogues = header >> 22 ? header >> 22 & 31 : cursor_le32(&c) & 0xffff;
	bool one_at_end = header >> 21 & 1;
	struct cursor scopes = cursor_sub(&c, one_at_end ? 0 : 4 * epilogues);
	uint32_t prologue = count_codes(c, 0);
	for (uint32_t i = 0; i < length && prologue; i++) {
		struct truth truth = truth_after(c, 0, i < prologue ? prologue - i : 0);
		bool owns_fp = truth.owns_fp;
		for (struct cursor left = scopes; one_at_end || cursor_left(&left);) {
			uint32_t scope = one_at_end ? 0 : cursor_le32(&left);
			uint32_t first = one_at_end ? epilogues : scope >> 22;
			uint32_t count = count_codes(c, first);
			uint32_t done = i - (one_at_end ? length - count - 1 : scope & 0x3ffff);
			if (done <= count)
				truth = truth_after(c, first, done);
			if (one_at_end)
				break;
		}
		truth.owns_fp = owns_fp && truth.fp_slot;
		if (a64_decode(word_at(file_part_of(&tally->fd), start + 4 * i)).kind != A64_TRAP)
			check_instruction(tally, start + 4 * i, truth);
	}
}

static void check_assembly(struct tally *tally, const struct pe *pe, unsigned every)
{
	uint64_t directory = word_at(pe->file, 0x3c) + PE_EXCEPTION_DIRECTORY;
	struct file_part table =
		pe_part(pe, (struct pe_directory){ word_at(pe->file, directory),
						   word_at(pe->file, directory + 4) });
	tally->code.end = pe->file.size;
	for (uint64_t at = 0; at < table.size; at += 8 * every)
		check_function(tally, pe_part_from(pe, word_at(table, at)).offset,
			       pe_part_from(pe, word_at(table, at + 4)));
}

static struct tally check_file(const char *path, unsigned every)
{
	struct tally tally = { .fd = open(path, O_RDONLY | O_CLOEXEC) };
	struct elf_file elf;
	struct pe pe;
	tally.code.fd = tally.fd;
	if (elf_file_open(&elf, file_part_of(&tally.fd)))
		check_elf(&tally, &elf, every);
	else if (pe_open(&pe, file_part_of(&tally.fd)))
		check_assembly(&tally, &pe, every);
	close(tally.fd);
	print_message("%s: %zu checked, %zu unknown, %zu wrong\n", path, tally.checked,
		      tally.unknown, tally.wrong);
	return tally;
}

static void precompiled_code_is_never_misread(void **state)
{
	for (int major = 8; major <= 10; major += 2) {
		scoped_free char *path = arm64_runtime_file(major, "System.Private.CoreLib.dll");
		struct tally tally = check_file(path, 61);
		assert_true(tally.checked > 10000 && tally.unknown < tally.checked / 200);
		assert_int_equal(tally.wrong, 0);
	}
}

// It stands for code without call-frame information.
static void native_code_is_never_misread(void **state)
{
	scoped_free char *path = arm64_library("libz.so.1");
	struct tally tally = check_file(path, 3);
	assert_true(tally.checked > 5000 && tally.unknown < tally.checked / 100);
	assert_int_equal(tally.wrong, 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(precompiled_code_is_never_misread),
		cmocka_unit_test(native_code_is_never_misread),
	};
	size_t wrong = 0;
	for (int i = 1; i < argc; i++)
		wrong += check_file(argv[i], 1).wrong;
	return argc > 1 ? wrong > 0 : cmocka_run_group_tests(tests, NULL, NULL);
}
