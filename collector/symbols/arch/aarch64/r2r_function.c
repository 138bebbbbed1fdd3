// The length is in the unwind data, in the format of Windows, and counts instructions. The second
// word leads to that data, or is all of it if it has one of the two low bits.
#include "collector/symbols/managed/r2r_function.h"

#define INSTRUCTION_SIZE 4
#define PACKED_LENGTH_MASK 0x7ff
#define LENGTH_MASK 0x3ffff

uint32_t r2r_function_end(const struct pe *pe, uint32_t start, uint32_t second)
{
	if (second & 3)
		return start + INSTRUCTION_SIZE * (second >> 2 & PACKED_LENGTH_MASK);
	uint8_t storage[4];
	struct cursor c = file_part_read(pe_part_from(pe, second), 0, storage, sizeof(storage));
	return start + INSTRUCTION_SIZE * (cursor_le32(&c) & LENGTH_MASK);
}
