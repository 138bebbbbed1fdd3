#include "collector/symbols/managed/r2r_tables.h"

#define ARRAY_BLOCK 16

// The low bits of the first byte count the further bytes in unary. Returns the value's bits in
// `bits`, for extending its sign.
static uint32_t read_integer(struct cursor *c, unsigned *bits)
{
	uint32_t value = cursor_u8(c);
	unsigned extra = (unsigned)__builtin_ctz(~value);
	if (extra >= 4) {
		c->failed |= extra > 4;
		*bits = 32;
		return cursor_le32(c);
	}
	for (unsigned i = 1; i <= extra; i++)
		value |= (uint32_t)cursor_u8(c) << 8 * i;
	*bits = 7 * (extra + 1);
	return value >> (extra + 1);
}

uint32_t r2r_read_unsigned(struct cursor *c)
{
	unsigned bits;
	return read_integer(c, &bits);
}

static int32_t read_signed(struct cursor *c)
{
	unsigned bits;
	uint32_t value = read_integer(c, &bits);
	return (int32_t)(value << (32 - bits)) >> (32 - bits);
}

// Both containers start with offsets of 1, 2 or 4 bytes, which count from the first of them.
static size_t read_offset(struct cursor *c, size_t base, unsigned size_log, size_t index)
{
	cursor_seek(c, base + (index << size_log));
	return base + (size_log == 0   ? cursor_u8(c)
		       : size_log == 1 ? cursor_le16(c)
				       : cursor_le32(c));
}

// A block is a binary tree over the index's low bits, in which a lone element is a leaf at once.
static bool descend(struct cursor *c, uint32_t index)
{
	for (uint32_t bit = ARRAY_BLOCK / 2; bit; bit /= 2) {
		size_t at = c->offset;
		uint32_t node = r2r_read_unsigned(c);
		if (!(node & 3))
			return node >> 2 == index % ARRAY_BLOCK;
		if (!(node & (index & bit ? 2 : 1)))
			return false;
		if (index & bit)
			cursor_seek(c, at + (node >> 2));
	}
	return true;
}

bool r2r_visit_array(struct cursor array, r2r_visitor *visit, void *context)
{
	uint32_t header = r2r_read_unsigned(&array);
	size_t base = array.offset;
	for (uint32_t index = 0; index < header >> 2 && !array.failed; index++) {
		cursor_seek(&array, read_offset(&array, base, header & 3, index / ARRAY_BLOCK));
		if (descend(&array, index) && !array.failed)
			visit(context, index, array);
	}
	return !array.failed;
}

bool r2r_visit_hash_table(struct cursor table, r2r_visitor *visit, void *context)
{
	uint8_t header = cursor_u8(&table);
	if (header >> 2 > 31)
		return false;
	// The buckets follow one another, and one more offset marks the end of the last.
	size_t end = read_offset(&table, 1, header & 3, (size_t)1 << (header >> 2));
	cursor_seek(&table, read_offset(&table, 1, header & 3, 0));
	while (table.offset < end && !table.failed) {
		cursor_u8(&table); // Part of the hash.
		struct cursor element = table;
		cursor_seek(&element, element.offset + (size_t)read_signed(&table));
		visit(context, 0, element);
	}
	return !table.failed;
}
