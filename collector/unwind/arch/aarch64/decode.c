// The groups and their fields are those of the Arm architecture's "A64 instruction set encoding".
#include "collector/unwind/arch/aarch64/decode.h"

#define CALLER_SAVED (((1u << 19) - 1) | 1u << A64_LR)

static uint32_t field(uint32_t word, unsigned lowest, unsigned width)
{
	return word >> lowest & ((1u << width) - 1);
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned width)
{
	int32_t sign = 1 << (width - 1);
	return ((int32_t)field(word, lowest, width) ^ sign) - sign;
}

static bool matches(uint32_t word, uint32_t mask, uint32_t value)
{
	return (word & mask) == value;
}

// For the operands in which 31 is the zero register, and not the stack pointer.
static uint8_t general(uint32_t word, unsigned lowest)
{
	return field(word, lowest, 5) == A64_SP ? A64_NONE : field(word, lowest, 5);
}

static void spoil(struct a64_instruction *in, uint8_t reg)
{
	in->spoiled |= reg == A64_NONE ? 0 : 1u << reg;
}

static void decode_wide_move(uint32_t word, struct a64_instruction *in)
{
	enum {
		MOVN = 0,
		MOVK = 3
	};
	uint32_t operation = field(word, 29, 2);
	in->kind = operation == MOVK ? A64_INSERT : A64_CONSTANT;
	in->to = general(word, 0);
	in->shift = 16 * field(word, 21, 2);
	uint64_t value = (uint64_t)field(word, 5, 16) << in->shift;
	value = operation == MOVN ? ~value : value;
	in->immediate = (int64_t)(field(word, 31, 1) ? value : (uint32_t)value);
}

static void decode_with_immediate(uint32_t word, struct a64_instruction *in)
{
	bool adds = matches(word, 0x1f800000, 0x11000000);
	bool is_logical = matches(word, 0x1f800000, 0x12000000);
	bool may_write_sp = adds ? !field(word, 29, 1) : is_logical && field(word, 29, 2) != 3;
	uint8_t to = may_write_sp ? field(word, 0, 5) : general(word, 0);
	if (adds && field(word, 31, 1)) {
		in->kind = A64_ADD;
		in->to = to;
		in->immediate = (int64_t)field(word, 10, 12) << 12 * field(word, 22, 1);
		in->immediate *= field(word, 30, 1) ? -1 : 1;
	} else if (matches(word, 0x1f800000, 0x12800000)) {
		decode_wide_move(word, in);
	} else {
		spoil(in, to);
	}
}

static void decode_with_registers(uint32_t word, struct a64_instruction *in)
{
	bool extends = matches(word, 0x1fe00000, 0x0b200000);
	uint8_t to = extends && !field(word, 29, 1) ? field(word, 0, 5) : general(word, 0);
	if (matches(word, 0xffe0ffe0, 0xaa0003e0)) { // mov
		in->kind = A64_ADD;
		in->to = to;
		in->from = general(word, 16);
	} else if (matches(word, 0x9f000000, 0x8b000000)) { // add and sub
		bool whole = extends ? field(word, 13, 2) == 3 : !field(word, 22, 2);
		unsigned shift = field(word, 10, extends ? 3 : 6);
		in->kind = A64_ADD_REGISTER;
		in->to = to;
		in->from = extends ? in->from : general(word, 5);
		in->index = whole && shift <= 4 ? general(word, 16) : A64_NONE;
		in->immediate = (int64_t)(field(word, 30, 1) ? -1 : 1) * (1 << (shift & 7));
	} else if (!matches(word, 0x1fe00000, 0x1a400000)) { // ccmp has flags in that field.
		spoil(in, to);
	}
}

// Only whole general registers are data.
static void transfer(struct a64_instruction *in, size_t nth, uint8_t reg, bool whole)
{
	if (whole)
		in->data[nth] = reg;
	else if (in->kind == A64_LOAD)
		spoil(in, reg);
}

// The two bits mean the same for one register and for a pair.
static void address(struct a64_instruction *in, uint32_t indexing, int32_t offset)
{
	enum {
		AFTER = 1,
		BEFORE = 3
	};
	in->immediate = indexing == AFTER ? 0 : offset;
	in->advance = indexing == AFTER || indexing == BEFORE ? offset : 0;
}

static void decode_pair(uint32_t word, struct a64_instruction *in)
{
	uint32_t size = field(word, 30, 2);
	bool vector = field(word, 26, 1);
	in->kind = field(word, 22, 1) ? A64_LOAD : A64_STORE;
	address(in, field(word, 23, 2),
		signed_field(word, 15, 7) * (4 << (vector ? size : size / 2)));
	for (size_t i = 0; i < 2 && !vector; i++)
		transfer(in, i, general(word, 10 * i), size == 2);
}

static void decode_single(uint32_t word, struct a64_instruction *in)
{
	uint32_t size = field(word, 30, 2), operation = field(word, 22, 2);
	bool vector = field(word, 26, 1), prefetches = !vector && size == 3 && operation == 2;
	uint8_t reg = vector || prefetches ? A64_NONE : general(word, 0);
	if (!field(word, 24, 1) && field(word, 21, 1)) { // By an index register, or atomic.
		bool indexed = field(word, 10, 2) == 2;
		in->scaled = indexed && operation && field(word, 12, 1);
		spoil(in, operation || !indexed ? reg : A64_NONE);
		return;
	}
	in->kind = (vector ? operation & 1 : operation) ? A64_LOAD : A64_STORE;
	if (field(word, 24, 1))
		in->immediate = (int64_t)field(word, 10, 12)
				<< (vector && operation > 1 ? 4 : size);
	else
		address(in, field(word, 10, 2), signed_field(word, 12, 9));
	transfer(in, 0, reg, size == 3);
}

static void decode_memory(uint32_t word, struct a64_instruction *in)
{
	if (matches(word, 0x38000000, 0x28000000)) {
		decode_pair(word, in);
	} else if (matches(word, 0x38000000, 0x38000000)) {
		decode_single(word, in);
	} else if (matches(word, 0xbe800000, 0x0c800000)) { // Vectors, with an advancing address.
		spoil(in, in->from);
	} else if (matches(word, 0x3f000000, 0x08000000)) { // Exclusive, ordered, compare and swap.
		spoil(in, general(word, 16));
		spoil(in, field(word, 22, 1) ? general(word, 0) : A64_NONE);
		spoil(in, general(word, 10));
	} else if (matches(word, 0x3f000000, 0x18000000) || // A literal.
		   (matches(word, 0x3f000000, 0x19000000) && field(word, 22, 2))) { // ldapur
		spoil(in, general(word, 0));
	}
}

static void decode_branch_to_register(uint32_t word, struct a64_instruction *in)
{
	static const uint8_t kinds[8] = { A64_JUMP_REGISTER, A64_CALL, A64_RETURN, A64_TRAP,
					  A64_TRAP,	     A64_TRAP, A64_TRAP,   A64_TRAP };
	in->kind = kinds[field(word, 21, 3)];
	in->from =
		in->kind == A64_RETURN && field(word, 11, 1) ? A64_LR : general(word, 5); // retaa
}

static void decode_control(uint32_t word, struct a64_instruction *in)
{
	if (matches(word, 0x7c000000, 0x14000000)) {
		in->kind = field(word, 31, 1) ? A64_CALL : A64_JUMP;
		in->immediate = (int64_t)signed_field(word, 0, 26) * A64_LENGTH;
	} else if (matches(word, 0x7e000000, 0x34000000) || matches(word, 0xff000000, 0x54000000)) {
		in->kind = A64_BRANCH;
		in->immediate = (int64_t)signed_field(word, 5, 19) * A64_LENGTH;
	} else if (matches(word, 0x7e000000, 0x36000000)) {
		in->kind = A64_BRANCH;
		in->immediate = (int64_t)signed_field(word, 5, 14) * A64_LENGTH;
	} else if (matches(word, 0xfe1f0000, 0xd61f0000)) {
		decode_branch_to_register(word, in);
	} else if (matches(word, 0xffe0001f, 0xd4000001)) {
		in->kind = A64_SYSTEM_CALL;
		spoil(in, 0);
	} else if (matches(word, 0xffc00000, 0xd5000000)) { // Hints, barriers, system registers.
		spoil(in, field(word, 21, 1) ? general(word, 0) : A64_NONE);
	} else {
		in->kind = A64_TRAP;
	}
	in->spoiled |= in->kind == A64_CALL ? CALLER_SAVED : 0;
}

struct a64_instruction a64_decode(uint32_t word)
{
	struct a64_instruction in = { .to = A64_NONE,
				      .from = field(word, 5, 5),
				      .index = A64_NONE,
				      .data = { A64_NONE, A64_NONE } };
	if (matches(word, 0x1c000000, 0x10000000))
		decode_with_immediate(word, &in);
	else if (matches(word, 0x1c000000, 0x14000000))
		decode_control(word, &in);
	else if (matches(word, 0x0a000000, 0x08000000))
		decode_memory(word, &in);
	else if (matches(word, 0x0e000000, 0x0a000000))
		decode_with_registers(word, &in);
	else if (matches(word, 0xffa0f800, 0x04205000)) // addvl and addpl
		spoil(&in, field(word, 0, 5));
	else if (matches(word, 0x9e000000, 0) || matches(word, 0x1a000000, 0x02000000))
		in.kind = A64_TRAP;
	return in;
}
