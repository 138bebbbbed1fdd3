// A stub is adrp, ldr, add and br. With branch protection, bti may come first and autia1716 before
// the jump, and the section does not say so.
#include "collector/symbols/elf/elf_stubs.h"

#define WORD UINT64_C(4)
#define LONGEST_STUB (6 * WORD)
#define ADRP_PAGE_SIZE 4096

#define BTI_C 0xd503245f
#define AUTIA1716 0xd503219f
#define BR_X17 0xd61f0220

static uint32_t word_at(const struct elf_stubs *stubs, uint64_t address)
{
	uint8_t storage[WORD];
	struct cursor c = file_part_read(stubs->code, address - stubs->address, storage, WORD);
	return cursor_le32(&c);
}

uint64_t elf_stub_read(const struct elf_stubs *stubs, uint64_t address, struct extent *stub)
{
	uint64_t jump = address - address % WORD;
	while (word_at(stubs, jump) != BR_X17)
		if ((jump += WORD) - address >= LONGEST_STUB)
			return 0;
	uint64_t at = jump - (word_at(stubs, jump - WORD) == AUTIA1716 ? 4 : 3) * WORD;
	uint32_t adrp = word_at(stubs, at), ldr = word_at(stubs, at + WORD);
	uint64_t start = word_at(stubs, at - WORD) == BTI_C ? at - WORD : at;
	*stub = (struct extent){ start, jump + WORD - start };
	// adrp x16, PAGE and ldr x17, [x16, OFFSET]
	if (address < start || (adrp & 0x9f00001f) != 0x90000010 ||
	    (ldr & 0xffc003ff) != 0xf9400211)
		return 0;
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1 << 20;
	return (at / ADRP_PAGE_SIZE + (pages ^ sign) - sign) * ADRP_PAGE_SIZE +
	       8 * (uint64_t)(ldr >> 10 & 0xfff);
}
